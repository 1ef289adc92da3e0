"""Changing gradients on their way back, computing them inside a step, and saving memory for them."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from seqloom.backend import Array, get_backend
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import require_floats
from seqloom.ops.diagnosis import explained
from seqloom.ops.reduce import reduce_sum
from seqloom.tensor import Dim, Operand, Tensor, arrange, cast, fill_padding, unary, wrap
from seqloom.tensor.alignment import no_values
from seqloom.tensor.axes import calling_op


@explained
def stop_gradient(source: Tensor) -> Tensor:
    """The same values, through which no gradient flows."""
    if source.storage is None:
        raise no_values(source)
    return wrap(source.backend.stop_gradient(source.storage), source.layout, zero_padded=source._zero_padded)


def _map_gradient(source: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    layout, dtype = source.layout, source.dtype

    def on_arrays(gradient: Array) -> Array:
        return arrange(cast(function(wrap(gradient, layout)), dtype), layout.axes)

    return wrap(source.backend.map_gradient(source.storage, on_arrays), layout)


@explained
def scaled_gradient(source: Tensor, scale: Operand) -> Tensor:
    """The same values, whose gradient is multiplied by ``scale``. A negative one reverses it."""
    return scaled_gradient_ext(source, scale=scale)


@explained
def scaled_gradient_ext(
    source: Tensor, *, scale: Operand, shift: Operand | None = None, scale_shift_by_sum_over_axis: Dim | None = None
) -> Tensor:
    """The same values, whose gradient ``g`` becomes ``g * scale + shift``. The padding gets no shift.

    With ``scale_shift_by_sum_over_axis``, the shift is multiplied by the sum of ``abs(g)`` over that dim.
    """
    for factor in (scale, shift):
        if isinstance(factor, Tensor) and not factor.dims_set <= source.dims_set:
            raise DimError(f"{calling_op()} cannot apply {factor} to the gradient of {source}, which has fewer dims.")
    axis, dims = scale_shift_by_sum_over_axis, source.dims

    def changed(gradient: Tensor) -> Tensor:
        if shift is None:
            return gradient * scale
        if axis is None:
            return fill_padding(gradient * scale + shift, dims, 0)
        return fill_padding(gradient * scale + reduce_sum(unary("abs", gradient), axis=axis) * shift, [axis], 0)

    return _map_gradient(source, changed)


@explained
def set_requires_gradient(source: Tensor) -> None:
    """Record what is computed from ``source`` from now on, so that ``gradient`` can differentiate by it."""
    if source.raw_tensor is None:  # Reading it also settles which array holds the values.
        raise no_values(source)
    require_floats("values", source)
    vars(source)["_recording"] = source.backend.start_recording(source.storage)


@explained
def gradient(y: Tensor, x: Tensor) -> Tensor:
    """The gradient of the scalar ``y`` by ``x``. Call ``set_requires_gradient(x)`` before computing ``y``."""
    if y.dims:
        raise DimError(f"gradient differentiates a scalar, but got {y}. Reduce it first, as with sl.reduce_sum.")
    raw = x.backend.recorded_gradient(y.storage, x.storage, vars(x).get("_recording"))
    if raw is None:
        raise ArgumentError(f"{y} was not computed from {x}. Call sl.set_requires_gradient(x) before computing y.")
    return wrap(raw, x.layout)


def gradient_checkpoint_scope() -> AbstractContextManager[object]:
    """A block whose intermediate results are not kept for the backward pass, but computed again in it.

    Values and gradients stay the same, with dropout too. Of the built-in backends, only eager torch saves memory so.
    """
    return get_backend().recomputing()
