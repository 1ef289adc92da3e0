"""See ``seqloom.models.conversions``."""

from returnn.frontend.conversions import hf_llama

__all__ = ["hf_llama"]
