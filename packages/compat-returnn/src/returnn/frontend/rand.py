"""Random numbers."""

from seqloom import (
    get_random_state,
    random,
    random_choice_with_replacement,
    random_choice_without_replacement,
    random_normal,
    random_truncated_normal,
    random_uniform,
    set_random_seed,
    set_random_state,
)

__all__ = [
    "get_random_state",
    "random",
    "random_choice_with_replacement",
    "random_choice_without_replacement",
    "random_normal",
    "random_truncated_normal",
    "random_uniform",
    "set_random_seed",
    "set_random_state",
]
