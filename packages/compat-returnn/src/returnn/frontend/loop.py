"""Loops."""

from seqloom import scan, while_loop

__all__ = ["scan", "while_loop"]
