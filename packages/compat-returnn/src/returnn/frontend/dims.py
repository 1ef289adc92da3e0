"""Ops on dims."""

from seqloom import (
    dim_match_priority_when_needed,
    last_frame_position_of_dim,
    num_elements_of_shape,
    range_over_dim,
    range_over_dim_strided,
    range_over_merged_dims,
    replace_dim,
    replace_dim_v2,
    set_sparse_dim,
)

__all__ = [
    "dim_match_priority_when_needed",
    "last_frame_position_of_dim",
    "num_elements_of_shape",
    "range_over_dim",
    "range_over_dim_strided",
    "range_over_merged_dims",
    "replace_dim",
    "replace_dim_v2",
    "set_sparse_dim",
]
