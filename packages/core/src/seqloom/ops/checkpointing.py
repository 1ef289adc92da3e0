"""Trading time for memory in the backward pass."""

from contextlib import AbstractContextManager

from seqloom.backend import get_backend


def gradient_checkpoint_scope() -> AbstractContextManager[object]:
    """A block whose intermediate results are not kept for the backward pass, but computed again in it.

    Values and gradients stay the same, with dropout too. Of the built-in backends, only eager torch saves memory so.
    """
    return get_backend().recomputing()
