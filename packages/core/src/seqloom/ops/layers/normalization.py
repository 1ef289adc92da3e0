"""The functions behind the norm modules."""

import math
from collections.abc import Sequence

from seqloom.backend import Array
from seqloom.ops.functions import rsqrt
from seqloom.ops.gradients import stop_gradient
from seqloom.ops.reduce import moments
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, align, arrange, cast, packed, unpacked, wrap
from seqloom.tensor.alignment import explain_failure, may_be_mistake


def feature_norm(
    source: Tensor, dims: tuple[Dim, ...], scale: Tensor, bias: Tensor | None, eps: float, *, centred: bool
) -> Tensor:
    """Layer norm over static ``dims`` at each position, or RMS norm if it is not ``centred``."""
    layout, backend = source.layout.with_last(dims), source.backend
    kernel = backend.layer_norm if centred else backend.rms_norm
    raw = arrange(source, layout.axes)
    try:
        if len(dims) == 1:
            raw = kernel(raw, scale.storage, None if bias is None else bias.storage, eps)
        else:
            shape, size = backend.shape(raw), math.prod(dim.width for dim in dims)
            gain, shift = (None if x is None else backend.reshape(arrange(x, dims), [size]) for x in (scale, bias))
            raw = backend.reshape(kernel(backend.reshape(raw, (*shape[: -len(dims)], size)), gain, shift, eps), shape)
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(source, scale)
        raise
    if raw.dtype != scale.storage.dtype and not get_switches().module_output_keeps_dtype:
        raw = backend.cast(raw, scale.dtype)
    return wrap(raw, layout)


def standardize(
    source: Tensor, mean: Tensor, variance: Tensor, scale: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """``(source - mean) / sqrt(variance + eps) * scale + bias``, in the dtype of ``source``."""
    factor = rsqrt(variance + eps)
    result = (source - mean) * (factor if scale is None else factor * scale)
    return cast(result if bias is None else result + bias, source.dtype)


def batch_norm(
    source: Tensor, dim: Dim, scale: Tensor | None, bias: Tensor | None, eps: float, *, use_mask: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise each entry of ``dim`` over all other dims. Also gives the mean and the biased variance."""
    others: Sequence[Dim] = source.remaining_dims(dim)
    rows = source if use_mask else unpacked(source)
    padded = [d._current_lengths() for d in source.layout.ragged() if use_mask and d._current_lengths().padded]
    if padded and (padded[0].known or source.backend.packing_pays(source.storage)):
        rows = packed(source)
    packing = rows.layout.packing
    if padded and (packing is None or packing.has_filler):
        mean, variance = moments(source, others)
        return standardize(source, mean, variance, scale, bias, eps), stop_gradient(mean), stop_gradient(variance)
    layout, backend = align(rows)[0].with_last((dim,)), source.backend
    raw: Array = arrange(rows, layout.axes)
    shape = backend.shape(raw)
    gain, shift = (None if x is None else x.storage for x in (scale, bias))
    raw, *statistics = backend.batch_norm(backend.reshape(raw, (math.prod(shape[:-1]), shape[-1])), gain, shift, eps)
    mean, variance = (wrap(x, Layout.padded((dim,))) for x in statistics)
    result = wrap(backend.reshape(raw, shape), layout)
    stays_packed = source.layout.packing is not None or (packing is not None and packing.in_use)
    return result if stays_packed else unpacked(result), mean, variance
