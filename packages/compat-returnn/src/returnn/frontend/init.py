"""Initialisers."""

from seqloom.init import Glorot, He, HeNormal, HeUniform, Normal, ParamInit, VarianceScaling

__all__ = ["Glorot", "He", "HeNormal", "HeUniform", "Normal", "ParamInit", "VarianceScaling"]
