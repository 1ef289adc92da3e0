"""RETURNN's path to the import of Llama models. ``seqloom.models.load_llama`` is the shorter way."""

from seqloom.models.conversions import hf_llama

__all__ = ["hf_llama"]
