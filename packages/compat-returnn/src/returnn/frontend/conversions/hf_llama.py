"""Importing the weights of Llama models."""

from seqloom.models.conversions.hf_llama import import_params_hf_llama_to_rf_transformer_decoder

__all__ = ["import_params_hf_llama_to_rf_transformer_decoder"]
