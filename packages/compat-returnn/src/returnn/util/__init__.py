"""RETURNN's utilities."""

from returnn.util.basic import BehaviorVersion, NumbersDict

__all__ = ["BehaviorVersion", "NumbersDict"]
