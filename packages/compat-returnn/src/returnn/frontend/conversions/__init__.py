"""Importing the weights of other libraries."""

from returnn.frontend.conversions import hf_llama

__all__ = ["hf_llama"]
