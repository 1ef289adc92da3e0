"""Helpers for configs that build their own parameter groups."""

from collections.abc import Sequence

from seqloom.training.optimizer import DEFAULT_NO_DECAY, module_classes

__all__ = ["wrap_user_blacklist_wd_modules"]


def wrap_user_blacklist_wd_modules(mods: Sequence[type | str] | None) -> tuple[type, ...]:
    """The classes that a ``weight_decay_modules_blacklist`` stands for."""
    import torch  # noqa: F401  (names of a package that is not imported would be passed over)

    return module_classes(DEFAULT_NO_DECAY if mods is None else mods)
