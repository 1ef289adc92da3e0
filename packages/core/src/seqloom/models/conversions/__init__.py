"""Importing models from other libraries."""

from seqloom.models.conversions import hf_llama
from seqloom.models.conversions.hf_llama import load_llama

__all__ = ["hf_llama", "load_llama"]
