"""Ops on every tensor and dim of a nested state, such as a decoder's in a beam search.

A dim whose sizes an op changes is replaced by a new one, in the tensors too, which are cut or padded to fit. A
``dim_map`` collects these replacements, so that several calls agree on them. Other leaves stay as they are.
"""

from seqloom.ops.nested import gather_nested, mask_nested, masked_scatter_nested, masked_select_nested, where_nested

__all__ = ["gather_nested", "mask_nested", "masked_scatter_nested", "masked_select_nested", "where_nested"]
