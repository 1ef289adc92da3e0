"""Element-wise computation: matching dims, mixing dtypes and taking in Python numbers."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from seqloom.backend import Array, Backend, Scalar, get_backend
from seqloom.backend.compositions.activations import ACTIVATIONS
from seqloom.backend.dtypes import FLOAT, INT, KINDS, SCALAR_KINDS, check_dtype, promote
from seqloom.backend.primitives import COMPARISON_OPS, FLOAT_UNARY_OPS, LOGICAL_OPS
from seqloom.errors import DimError, DTypeError
from seqloom.tensor.alignment import align, explain_failure, may_be_mistake, no_values
from seqloom.tensor.axes import calling_op, show_dims
from seqloom.tensor.conversion import convert_to_tensor
from seqloom.tensor.defaults import dtype_of_scalar, get_default_float_dtype
from seqloom.tensor.tensor import Tensor, wrap

Operand: TypeAlias = Tensor | Scalar

_NEEDS_FLOATS = frozenset({*FLOAT_UNARY_OPS, *ACTIVATIONS} - {"relu"})
_DROPS_LABELS = frozenset({*COMPARISON_OPS, "truediv"})
_FIXES_DTYPE = frozenset({*LOGICAL_OPS, "truediv"})


def cast(tensor: Tensor, dtype: str) -> Tensor:
    """Convert to ``dtype``. Only integers keep their sparse dim."""
    if tensor.storage is None:
        raise no_values(tensor)
    if tensor.dtype == dtype:
        return tensor
    layout = tensor.layout if KINDS[check_dtype(dtype)] == INT else tensor.layout.dense()
    return wrap(tensor.backend.cast(tensor.storage, dtype), layout, zero_padded=tensor._zero_padded)


def unary(op: str, a: Operand) -> Tensor:
    """Apply one of the backend's unary ops or activations. Those that need floats convert integers."""
    a = a if isinstance(a, Tensor) else convert_to_tensor(a)
    if a.storage is None:
        raise no_values(a)
    if op in _NEEDS_FLOATS and KINDS[a.dtype] < FLOAT:
        a = cast(a, get_default_float_dtype())
    if op in ACTIVATIONS:
        return wrap(a.backend.activation(op, a.storage), a.layout)
    return wrap(a.backend.unary(op, a.storage), a.layout.dense() if op == "is_finite" else a.layout)


def binary(op: str, a: Operand, b: Operand) -> Tensor:
    """Apply one of the backend's binary ops, broadcasting over the dims that only one operand has."""
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return _with_scalar(op, a, b)
    layout, left, right = a.layout, a.storage, b.storage
    axes, other = layout.axes, b.layout.axes
    # Equal layouts and a suffix, such as a bias, are most of all calls and need no aligning.
    fits = axes == other or axes[-len(other) :] == other
    if other and not (fits and (layout._distinct or not layout._has_a_dim_twice())):
        layout, (left, right) = align(a, b)
    try:
        backend = a.backend
        if left.dtype != right.dtype or op in _FIXES_DTYPE:
            if backend is not b.backend:
                explain_failure(a, b)
            dtype = _operand_dtype(op, _joint_dtype(a, b))
            left, right = _cast_raw(backend, left, dtype), _cast_raw(backend, right, dtype)
            layout = layout if KINDS[dtype] == INT else layout.dense()
        result = backend.binary(op, left, right)
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(a, b)
        raise
    return wrap(result, layout if layout.sparse_dim is None or op not in _DROPS_LABELS else layout.dense())


def _with_scalar(op: str, a: Any, b: Any) -> Tensor:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return binary(op, convert_to_tensor(a), b)
    tensor, scalar = (a, b) if isinstance(a, Tensor) else (b, a)
    scalar = _as_operand(scalar, tensor.backend)
    if isinstance(scalar, Tensor):
        return binary(op, *((tensor, scalar) if tensor is a else (scalar, tensor)))
    on_left = tensor is a
    tensor = cast(tensor, _operand_dtype(op, _joint_dtype(tensor, scalar)))
    scalar = int(scalar) if op == "sub" and type(scalar) is bool else scalar  # torch refuses to subtract a bool.
    operands = (tensor.storage, scalar) if on_left else (scalar, tensor.storage)
    return wrap(tensor.backend.binary(op, *operands), tensor.layout.dense() if op in _DROPS_LABELS else tensor.layout)


def where(condition: Operand, a: Operand, b: Operand, *, broadcast: bool = False) -> Tensor:
    """``a`` where the condition holds, and else ``b``. Unless ``broadcast`` is set, one of them must have all dims."""
    given = [x for x in (a, b, condition) if isinstance(x, Tensor)]
    backend = given[0].backend if given else get_backend()
    condition = convert_to_tensor(condition, _backend=backend, device=given[0].device if given else None)
    if condition.dtype != "bool":
        raise DTypeError(f"{calling_op()} needs a bool condition, but got {condition}. Compare it with something.")
    a, b = _as_operand(a, backend), _as_operand(b, backend)
    dtype = _joint_dtype(a, b)
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        a = convert_to_tensor(a, dtype=dtype, device=condition.device, _backend=backend)
    branches = [cast(x, dtype) for x in (a, b) if isinstance(x, Tensor)]
    layout, (*raws, mask) = align(*branches, condition)
    if not broadcast:
        require_one_with_all_dims(*branches, condition)
    operands = [raws.pop(0) if isinstance(x, Tensor) else x for x in (a, b)]
    try:
        result = backend.where(mask, *operands)
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(*branches, condition)
        raise
    features = [x.feature_dim for x in (*branches, condition) if x.feature_dim is not None]
    labels = [x.sparse_dim for x in branches if x.sparse_dim is not None]
    return wrap(result, layout.with_roles(features[0] if features else None, labels[0] if labels else None))


def require_one_with_all_dims(*operands: Operand) -> None:
    """Refuse an outer product, which without being asked for is nearly always a mix-up of dims."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    dims = {dim for tensor in tensors for dim in tensor.dims}
    if tensors and not any(dims.issubset(tensor.dims) for tensor in tensors):
        raise DimError(
            f"{calling_op()} got operands with dims {' and '.join(show_dims(x.dims) for x in tensors)}, of which none "
            "has them all. Dims match by identity. If every combination is wanted, pass "
            "allow_broadcast_all_sources=True."
        )


def common_dtype(tensors: Iterable[Tensor]) -> str:
    """The dtype that can hold the values of all these tensors."""
    return functools.reduce(promote, (tensor.dtype for tensor in tensors))


def _as_operand(value: Any, backend: Backend) -> Operand:
    operand: Operand = value.item() if isinstance(value, np.generic) else value
    if type(operand) in SCALAR_KINDS or isinstance(operand, Tensor):
        return operand
    if not hasattr(value, "shape") or len(value.shape):
        raise DTypeError(
            f"{calling_op()} needs tensors or numbers, but got {type(value).__name__}. Give an array its dims with "
            "sl.convert_to_tensor(x, dims=[...])."
        )
    return convert_to_tensor(value, _backend=backend)


def _joint_dtype(a: Operand, b: Operand) -> str:
    """A Python number, or a tensor without dims beside one with dims, counts only if it is of a higher kind."""
    if isinstance(a, Tensor) and type(b) in SCALAR_KINDS and SCALAR_KINDS[type(b)] <= KINDS[dtype := a.dtype]:
        return dtype
    (first, first_rank), (second, second_rank) = (
        (x.dtype, 1 + bool(x.dims)) if isinstance(x, Tensor) else (dtype_of_scalar(x), 0) for x in (a, b)
    )
    if first_rank != second_rank and KINDS[first] == KINDS[second]:
        return first if first_rank > second_rank else second
    return promote(first, second)


def _operand_dtype(op: str, dtype: str) -> str:
    if op == "truediv" and KINDS[dtype] < FLOAT:
        return get_default_float_dtype()
    return "bool" if op in LOGICAL_OPS else dtype


def _cast_raw(backend: Backend, raw: Array, dtype: str) -> Array:
    return raw if backend.dtype(raw) == dtype else backend.cast(raw, dtype)
