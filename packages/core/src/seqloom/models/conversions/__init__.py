"""Importing the parameters of models from other libraries."""

from seqloom.models.conversions import hf_llama

__all__ = ["hf_llama"]
