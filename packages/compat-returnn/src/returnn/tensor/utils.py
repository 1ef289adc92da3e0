"""Filling templates with random values."""

from seqloom.random_fill import tensor_dict_fill_random_numpy_, tensor_fill_random_numpy_

__all__ = ["tensor_dict_fill_random_numpy_", "tensor_fill_random_numpy_"]
