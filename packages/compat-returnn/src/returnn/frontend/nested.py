"""Ops on nested structures of tensors."""

from seqloom.nested import gather_nested, mask_nested, masked_scatter_nested, masked_select_nested, where_nested

__all__ = ["gather_nested", "mask_nested", "masked_scatter_nested", "masked_select_nested", "where_nested"]
