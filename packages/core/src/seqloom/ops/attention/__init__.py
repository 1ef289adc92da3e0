"""Dot-product attention, with its faster forms for packed tensors and for a decoder's cache."""
