"""Transposed convolution, which spreads each frame over several."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqloom.ops.checks import one_of, one_per_axis, require_axes
from seqloom.ops.convolution.windows import Images, Ints, Window, require_bias_of, sliding_windows
from seqloom.ops.diagnosis import explained
from seqloom.ops.layers.linear import explain_mismatch
from seqloom.ops.support import is_masked, may_be_zero
from seqloom.tensor import Dim, Tensor, arrange, as_dims, cast, fill_padding
from seqloom.tensor.alignment import may_be_mistake


@dataclass(frozen=True)
class _Spread(Window):
    """A window on the output's side."""

    trim: int
    extra: int | None

    def _bounds(self) -> tuple[int, int]:
        """How many positions are dropped at the start, and by how many the result exceeds ``stride`` per frame."""
        overlap = self.size - self.stride
        if self.extra is not None:
            margin = self.size // 2 if self.padding == "same" else 0
            return margin, overlap - 2 * margin + self.extra
        return (max(overlap, 0) // 2, 0) if self.padding == "same" else (0, max(overlap, 0))

    @property
    def start(self) -> int:
        return self._bounds()[0] + self.trim

    def out_dim(self) -> Dim:
        return self.dim * self.stride + (self._bounds()[1] - 2 * self.trim)


@explained
def transposed_conv(
    source: Tensor,
    *,
    in_dim: Dim,
    out_dim: Dim,
    in_spatial_dims: Sequence[Dim],
    out_spatial_dims: Sequence[Dim] | None = None,
    filter: Tensor,
    filter_size: Sequence[Dim],
    padding: str,
    remove_padding: Ints = 0,
    output_padding: int | Sequence[int | None] | None = None,
    strides: Ints | None = None,
    bias: Tensor | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    """Add up a copy of ``filter [in_dim, out_dim, filter_size...]`` for each frame, ``strides`` apart.

    With L frames, size k and stride s (by default k), "valid" gives ``L * s + max(k - s, 0)`` positions and "same" the
    middle ``L * s``. An ``output_padding`` makes that ``(L - 1) * s + k + output_padding``, for "same" without
    ``k // 2`` at each end. ``remove_padding`` cuts both ends further. The result is arranged like that of ``conv``.
    """
    in_spatial_dims, filter_size = as_dims(in_spatial_dims), as_dims(filter_size)
    require_axes("the filter", filter, in_dim, out_dim, *filter_size)
    require_bias_of(out_dim, bias)
    count, padding = len(in_spatial_dims), one_of("padding", str(padding).lower(), ("valid", "same"))
    strides = [dim.width for dim in filter_size] if strides is None else strides
    windows = sliding_windows(in_spatial_dims, filter_size, strides, 1, padding)
    trims = one_per_axis("remove_padding", remove_padding, count)
    extras: list[int | None] = one_per_axis("output_padding", output_padding, count)
    spreads = [_Spread(**vars(w), trim=trim, extra=n) for w, trim, n in zip(windows, trims, extras, strict=True)]
    if is_masked("transposed_conv", use_mask):
        source = fill_padding(source, in_spatial_dims, 0)
    images, backend = Images(source, spreads, (in_dim,), out_spatial_dims), source.backend
    raw = images.raw
    for axis, spread in enumerate(spreads, 1):
        if may_be_zero(spread.dim.width):
            raw = backend.pad(raw, axis, 0, 1)
    order = (in_dim, out_dim, *filter_size)
    weight = arrange(filter, filter.dims if filter.dims == order else order)  # The first two may be the same dim.
    try:
        raw = backend.transposed_conv(raw, weight, strides=[spread.stride for spread in spreads])
    except Exception as error:
        if may_be_mistake(error):
            explain_mismatch(source, filter)
        raise
    for axis, (spread, dim) in enumerate(zip(spreads, images.out_dims, strict=True), 1):
        raw = backend.slice(raw, axis, spread.start, spread.start + dim.width)
    result = images.result(raw, (out_dim,), (*source.remaining_dims([*in_spatial_dims, in_dim]), out_dim), out_dim)
    return result if bias is None else result + cast(bias, result.dtype), images.out_dims
