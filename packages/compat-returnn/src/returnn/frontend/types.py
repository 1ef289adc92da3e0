"""Types for annotations."""

from seqloom import GetModelFunc, RawTensorTypes, StepFunc

__all__ = ["GetModelFunc", "RawTensorTypes", "StepFunc"]
