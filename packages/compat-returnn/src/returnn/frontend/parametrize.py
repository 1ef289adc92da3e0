"""Parametrizations."""

from seqloom import is_parametrized, register_parametrization, remove_parametrization

__all__ = ["is_parametrized", "register_parametrization", "remove_parametrization"]
