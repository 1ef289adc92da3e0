"""The Levenshtein distance."""

from seqloom.ops.arithmetic import minimum
from seqloom.ops.control_flow.loops import while_loop
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.joining import shift_right
from seqloom.ops.reshaping import expand_dims
from seqloom.ops.support import dim_of_width, positions_like, sizes_like, with_roles
from seqloom.tensor import Dim, Tensor, cast, unpacked, where

_UNREACHED = 2**30

_State = tuple[int | Tensor, Tensor, Tensor]


@explained
def edit_distance(a: Tensor, a_spatial_dim: Dim, b: Tensor, b_spatial_dim: Dim, *, dtype: str = "int32") -> Tensor:
    """The fewest insertions, deletions and substitutions that turn each sequence of ``a`` into that of ``b``."""
    # The table is filled by anti-diagonals, whose cells do not depend on each other. On diagonal d, cell i compares
    # the first i entries of a with the first d - i of b.
    a, b = unpacked(a), unpacked(b)
    cells = dim_of_width(a_spatial_dim.width + 1, a.backend, "cells")
    i, a_length = positions_like(cells, a), sizes_like(a_spatial_dim, a)
    last_diagonal = a_length + sizes_like(b_spatial_dim, a)
    a_entries = gather(a, indices=i - 1, axis=a_spatial_dim, clip_to_valid=True)

    def advance(state: _State) -> _State:
        d, before_both, previous = state
        b_entries = gather(b, indices=d - 1 - i, axis=b_spatial_dim, clip_to_valid=True)
        before_a = shift_right(previous, axis=cells, pad_value=_UNREACHED)
        current = minimum(previous + 1, before_a + 1, before_both + cast(a_entries != b_entries, "int32"))
        return d + 1, before_a, where(d <= last_diagonal, current, previous)

    others = [*a.remaining_dims(a_spatial_dim), *b.remaining_dims(b_spatial_dim), *last_diagonal.dims]
    first = expand_dims(where(i == 0, 0, _UNREACHED), list(dict.fromkeys(others)))
    diagonals = a_spatial_dim.width + b_spatial_dim.width
    end = diagonals if isinstance(diagonals, int) else dim_of_width(diagonals, a.backend, "all").get_size_tensor()
    start: _State = (1, first * 0 + _UNREACHED, first)
    *_, last = while_loop(lambda state: state[0] <= end, advance, start)
    return with_roles(cast(gather(last, indices=a_length, axis=cells), dtype), None, None)
