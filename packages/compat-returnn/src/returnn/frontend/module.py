"""The base class of modules."""

from seqloom import Functional, Module

__all__ = ["Functional", "Module"]
