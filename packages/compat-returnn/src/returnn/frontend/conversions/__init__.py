"""Importing the weights of other libraries."""

from returnn.frontend.conversions import hf_llama
from seqloom.models.conversions import load_llama

__all__ = ["hf_llama", "load_llama"]
