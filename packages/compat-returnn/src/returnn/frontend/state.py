"""The state of recurrent modules."""

from seqloom import State

__all__ = ["State"]
