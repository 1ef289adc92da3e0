"""New tensors, and tensors that describe dims."""

import functools
import math
import operator
from collections.abc import Sequence

from seqloom.backend import Backend, Scalar, get_backend
from seqloom.backend.dtypes import check_dtype, is_float_dtype
from seqloom.errors import DimError
from seqloom.ops.diagnosis import explained, wrong_type
from seqloom.ops.reshaping import expand_dims
from seqloom.ops.support import dim_of_sizes, positions_like, result_dim
from seqloom.tensor import (
    Dim,
    Layout,
    Operand,
    Tensor,
    align,
    as_dims,
    binary,
    cast,
    convert_to_tensor,
    count_elements,
    where,
    wrap,
)
from seqloom.tensor.axes import calling_op, missing_dim
from seqloom.tensor.defaults import dtype_of_scalar, get_default_device, get_default_float_dtype


def placement(device: str | None, like: Tensor | None) -> tuple[Backend, str | None]:
    """Where a new tensor goes: on the backend and device of ``like``, or on the default ones."""
    if like is None:
        return get_backend(), device or get_default_device()
    return like.backend, device or like.device


def new_layout(dims: Sequence[Dim], feature_dim: Dim | None, sparse_dim: Dim | None) -> Layout:
    """The layout for a user's description of a new tensor."""
    dims = as_dims(dims)
    if feature_dim is not None and feature_dim not in dims:
        raise missing_dim(feature_dim, dims)
    return Layout.padded(dims, feature_dim, sparse_dim)


@explained
def full(
    *,
    dims: Sequence[Dim],
    fill_value: Scalar | Tensor,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """A tensor that holds one value everywhere."""
    layout = new_layout(dims, feature_dim, sparse_dim)
    backend, device = placement(device, like)
    if not isinstance(fill_value, bool | int | float | complex):
        value = convert_to_tensor(fill_value, _backend=backend).to_device(device)
        value = expand_dims(cast(value, dtype or value.dtype), [dim for dim in dims if dim not in value.dims])
        return wrap(value.copy_compatible_to_dims_raw(dims), layout)
    dtype = check_dtype(dtype or ("int32" if sparse_dim is not None else dtype_of_scalar(fill_value)))
    return wrap(backend.full(layout.shape(), fill_value, dtype, device), layout)


fill = full


@explained
def constant(
    fill_value: Scalar | Tensor,
    *,
    dims: Sequence[Dim],
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """``full`` with the value first."""
    return full(
        dims=dims,
        fill_value=fill_value,
        dtype=dtype,
        device=device,
        sparse_dim=sparse_dim,
        feature_dim=feature_dim,
        like=like,
    )


@explained
def zeros(
    dims: Sequence[Dim],
    *,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """Zeros, by default of the float dtype, or int32 with a sparse dim."""
    return constant(
        0.0, dims=dims, dtype=dtype, device=device, sparse_dim=sparse_dim, feature_dim=feature_dim, like=like
    )


@explained
def ones(
    dims: Sequence[Dim],
    *,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """Ones, by default of the float dtype, or int32 with a sparse dim."""
    return constant(
        1.0, dims=dims, dtype=dtype, device=device, sparse_dim=sparse_dim, feature_dim=feature_dim, like=like
    )


def _filled_like(other: Tensor, value: int) -> Tensor:
    backend, device = placement(None, None if other.storage is None else other)
    return wrap(backend.full(other.layout.shape(), value, other.dtype, device), other.layout)


@explained
def zeros_like(other: Tensor) -> Tensor:
    """Zeros with the dims, roles and dtype of ``other``."""
    return _filled_like(other, 0)


@explained
def ones_like(other: Tensor) -> Tensor:
    """Ones with the dims, roles and dtype of ``other``."""
    return _filled_like(other, 1)


@explained
def range_over_dim(dim: Dim, *, dtype: str | None = None, device: str | None = None) -> Tensor:
    """0, 1, ... over the padded width of ``dim``, which is also the sparse dim unless they are floats."""
    backend, device = placement(device, None)
    dtype = check_dtype(dtype or "int32")
    layout = Layout.padded(as_dims(dim), None, None if is_float_dtype(dtype) else dim)
    return wrap(backend.arange(dim.width, dtype, device), layout)


@explained
def range_over_dim_strided(
    dim: Dim, *, stride: int | Tensor, out_dim: Dim | None = None, dtype: str | None = None, device: str | None = None
) -> tuple[Tensor, Dim]:
    """0, stride, 2 * stride, ... along ``out_dim``, by default as far as ``dim`` goes, and that dim."""
    if out_dim is None or (out_dim.is_dynamic() and out_dim._lengths() is None):
        divisor = dim_of_sizes(stride, "stride") if isinstance(stride, Tensor) else stride
        out_dim = result_dim(out_dim, dim.ceildiv_right(divisor))
    positions = range_over_dim(out_dim, dtype=dtype, device=device)
    stride = cast(stride, positions.dtype).to_device(positions.device) if isinstance(stride, Tensor) else stride
    return positions * stride, out_dim


@explained
def range_over_merged_dims(dims: Sequence[Dim], *, dtype: str | None = None, device: str | None = None) -> Tensor:
    """Over ``dims``, each entry's row-major position in the padded array. Integers are labels of the dims' product."""
    backend, device = placement(device, None)
    dims, dtype = as_dims(dims), check_dtype(dtype or "int32")
    layout = Layout.padded(dims, None, None if is_float_dtype(dtype) or not dims else Dim._product(dims))
    return wrap(backend.reshape(backend.arange(math.prod(layout.shape()), dtype, device), layout.shape()), layout)


@explained
def sequence_mask(dims: Dim | Sequence[Dim], *, device: str | None = None, like: Tensor | None = None) -> Tensor:
    """True where all of ``dims`` are within their sizes. It has those that can have padding, and their sizes' dims."""
    dims = as_dims(dims)
    ragged = [dim for dim in dims if dim.need_masking()]
    if not ragged:
        return full(dims=dims, fill_value=True, device=device, like=like)
    mask: Tensor = functools.reduce(operator.and_, (dim.get_mask(device=device, like=like) for dim in ragged))
    order = dict.fromkeys(own for dim in dims for own in (dim, *dim.size_dims))
    return mask.copy_transpose([dim for dim in order if dim in mask.dims])


@explained
def num_elements_of_shape(
    dims: Dim | Sequence[Dim],
    *,
    use_mask: bool = True,
    device: str | None = None,
    source: Tensor | None = None,
    distributed: bool = False,
) -> int | Tensor:
    """The number of real positions in ``dims``: an int if all are static. ``source`` chooses the backend.

    A ``distributed`` count is a tensor, and covers all processes of a run.
    """
    dims, backend = as_dims(dims), None if source is None else source.backend
    count = count_elements(dims, backend=backend, device=device, use_mask=use_mask)
    if distributed:
        count = convert_to_tensor(count, _backend=backend).to_device(placement(device, source)[1])
        return wrap(count.backend.sum_over_processes(cast(count, "int64").storage), count.layout)
    summed = any(size_dim in dims for dim in dims for size_dim in dim.size_dims)
    return cast(count, "int64") if summed and isinstance(count, Tensor) else count


@explained
def last_frame_position_of_dim(
    dim: Dim, *, device: str | None = None, allow_scalar_on_cpu: bool = True
) -> int | Tensor:
    """The last real position of each sequence, or 0 for an empty one: labels of ``dim``, or an int if it is static."""
    if dim.dimension is not None:
        return max(dim.dimension - 1, 0)
    on_host = allow_scalar_on_cpu and not dim.size_dims
    sizes = dim.get_size_tensor(device=device or (None if on_host else get_default_device()))
    return set_sparse_dim(binary("maximum", sizes - 1, 0), dim)


@explained
def sparse_to_dense(
    labels: Tensor | int, *, label_value: Operand, other_value: Operand, axis: Dim | None = None
) -> Tensor:
    """Give labels an axis for their classes, last, with one value at the label and another elsewhere."""
    labels = convert_to_tensor(labels)
    axis = axis or labels.sparse_dim
    if axis is None:
        raise DimError(f"{calling_op()} needs labels with a sparse dim, but got {labels}. See sl.set_sparse_dim.")
    if axis in labels.dims:
        raise DimError(f"{calling_op()} cannot add the classes {axis} to {labels}, which has that dim already.")
    chosen = (labels == positions_like(axis, labels)).copy_transpose([*labels.dims, axis])
    return where(chosen, label_value, other_value, broadcast=True)


@explained
def one_hot(source: Tensor) -> Tensor:
    """Floats that are 1 at the label and 0 elsewhere, with the classes last."""
    return cast(sparse_to_dense(source, label_value=1.0, other_value=0.0), get_default_float_dtype())


@explained
def set_sparse_dim(source: Tensor, sparse_dim: Dim | None) -> Tensor:
    """The same values as labels of ``sparse_dim``."""
    if not isinstance(sparse_dim, Dim | None):
        raise wrong_type("sparse_dim", sparse_dim, Dim | None)
    result = source.copy()
    result.sparse_dim = sparse_dim
    return result


@explained
def copy(tensor: Tensor) -> Tensor:
    """The same values in an array of their own. Gradients flow through it."""
    _, (raw,) = align(tensor)
    backend = tensor.backend
    return wrap(backend.where(backend.full((), True, "bool", tensor.device), raw, raw), tensor.layout)


@explained
def copy_to_device(x: Tensor, device: str | None = None) -> Tensor:
    """``x`` on a device, by default the default one."""
    return x.to_device(str(device) if device else get_default_device())
