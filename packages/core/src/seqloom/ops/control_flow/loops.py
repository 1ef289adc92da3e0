"""Branches and loops that depend on the data. They run as Python does, and under a tracer become part of the graph.

A state is any nesting of tensors, dims and tensor arrays. Its dims may change from step to step. Under a tracer, the
functions may be called more than once to find out which do, and dtypes and the number of dims have to stay.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from seqloom.backend import Array, get_backend
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.control_flow.carrier import Carrier
from seqloom.ops.control_flow.tensor_array import TensorArray
from seqloom.ops.creation import full
from seqloom.ops.diagnosis import explained
from seqloom.ops.nested import mask_nested
from seqloom.ops.reduce import reduce_any
from seqloom.ops.support import dim_of_sizes, result_dim
from seqloom.tensor import Dim, Tensor, cast, convert_to_tensor
from seqloom.tensor.axes import calling_op
from seqloom.util import map_structure

S = TypeVar("S")
Body = Callable[[Any, Any], tuple[Any, Any]]


@explained
def cond(pred: bool | Tensor, true_fn: Callable[[], S], false_fn: Callable[[], S]) -> S:
    """Call one of two functions, as a scalar says. Under a tracer, their results must correspond."""
    if not isinstance(pred, Tensor) or not pred.backend.is_tracing():
        return true_fn() if _holds(pred) else false_fn()
    backend, raw = pred.backend, _raw_condition(pred)
    carrier = Carrier(backend)
    result: S = carrier.trace(
        lambda: backend.cond(raw, lambda: carrier.flatten(true_fn()), lambda: carrier.flatten(false_fn()))
    )
    return result


@explained
def while_loop(cond: Callable[[S], bool | Tensor], body: Callable[[S], S], initial: S) -> S:
    """Replace the state by ``body(state)`` while the scalar ``cond(state)`` holds, and return the last one."""
    backend, state = get_backend(), initial
    if not backend.is_tracing():
        while _holds(cond(state)):
            state = body(state)
        return state
    carrier = Carrier(backend)
    state = carrier.trace(
        lambda: backend.while_loop(
            lambda arrays: _raw_condition(cond(carrier.restore(arrays))),
            lambda arrays: carrier.flatten(body(carrier.restore(arrays))),
            carrier.flatten(initial),
        )
    )
    return state


def _raw_condition(condition: bool | Tensor) -> Array:
    condition = convert_to_tensor(condition)
    if condition.dims:
        raise DimError(f"{calling_op()} needs a scalar condition, but got {condition}. Reduce it with sl.reduce_any.")
    return cast(condition, "bool").storage


def _holds(condition: bool | Tensor) -> bool:
    return bool(condition.backend.to_numpy(_raw_condition(condition)) if isinstance(condition, Tensor) else condition)


@contextmanager
def control_flow_ctx(ctx: None = None) -> Iterator[None]:
    """Marks code that does not depend on the enclosing loop or branch. It runs where it stands all the same."""
    if ctx is not None:
        raise ArgumentError("control_flow_ctx takes only None: loops and branches have no context objects.")
    yield


@explained
def scan(
    *,
    spatial_dim: Dim | None = None,
    cond_dims: Sequence[Dim] | None = None,
    cond_before_body: bool = True,
    initial: Any = None,
    xs: Any = None,
    ys: Any = None,
    cond: Callable[[Any, Any], Tensor] | None = None,
    body: Body,
    max_seq_len: int | Tensor | None = None,
    return_tensor_arrays: bool = False,
) -> tuple[Any, Any, Dim]:
    """Run ``y, state = body(x, state)`` step by step. Returns the stacked ``y``, the last state and the steps' dim.

    ``xs`` are split along ``spatial_dim``. ``ys`` holds the templates of one step's outputs, which get the steps' dim
    first, or stay in arrays with ``return_tensor_arrays``. Each sequence's state stops at its end.

    With ``cond(None, state)``, which has ``cond_dims``, a sequence ends at its first False or at ``max_seq_len``, and
    keeps the last state for which the condition held. The first step always runs unless ``cond_before_body`` is set.
    """
    outputs = map_structure(lambda y: None if y is None else TensorArray(y), ys)
    known = spatial_dim is not None and (spatial_dim.is_static() or spatial_dim._lengths() is not None)
    if spatial_dim is not None and known and cond is None and max_seq_len is None:
        outputs, state = _scan_along(spatial_dim, xs, body, outputs, initial)
    elif not known and cond is not None and cond_dims is not None and xs is None:
        outputs, state, sizes = _scan_until(cond, cond_dims, cond_before_body, max_seq_len, body, outputs, initial)
        spatial_dim = result_dim(spatial_dim, dim_of_sizes(sizes, "steps"))
    else:
        raise ArgumentError(
            "scan needs either a spatial_dim that has sizes, and maybe xs, or else cond and cond_dims, and maybe "
            "max_seq_len."
        )
    if not return_tensor_arrays:
        outputs = map_structure(lambda array: array and array.stack(axis=spatial_dim), outputs)
    return outputs, state, spatial_dim


def _scan_along(dim: Dim, xs: Any, body: Body, outputs: Any, state: Any) -> tuple[Any, Any]:
    inputs = map_structure(lambda x: None if x is None else TensorArray.unstack(x, axis=dim), xs)
    width = dim.width if isinstance(dim.width, int) else dim.get_dim_value_tensor()
    padded = dim.need_masking() and dim._current_lengths().padded

    def advance(carried: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        step, outputs, state = carried
        y, new_state = _step(body, map_structure(lambda array: array and array[step], inputs), state)
        if padded:
            new_state = _frozen(new_state, state, dim.get_size_tensor() > step)
        return step + 1, _pushed(outputs, y), new_state

    return while_loop(lambda carried: carried[0] < width, advance, (0, outputs, state))[1:]


def _scan_until(
    cond: Callable[[Any, Any], Tensor],
    dims: Sequence[Dim],
    check_first: bool,
    limit: int | Tensor | None,
    body: Body,
    outputs: Any,
    state: Any,
) -> tuple[Any, Any, Tensor]:
    sizes = full(dims=dims, fill_value=0)
    running = cond(None, state).to_device(sizes.device) & (sizes == 0) if check_first else sizes == 0
    limit = limit.to_device(sizes.device) if isinstance(limit, Tensor) else limit

    def within_limit(running: Tensor, sizes: Tensor) -> Tensor:
        return running if limit is None else running & (sizes < limit)

    def advance(carried: tuple[Tensor, Any, Any, Tensor]) -> tuple[Tensor, Any, Any, Tensor]:
        running, outputs, state, sizes = carried
        y, new_state = _step(body, None, state)
        sizes = sizes + cast(running, "int32")
        running = running & cond(None, new_state).to_device(sizes.device)
        return within_limit(running, sizes), _pushed(outputs, y), _frozen(new_state, state, running), sizes

    first = (within_limit(running, sizes), outputs, state, sizes)
    return while_loop(lambda carried: reduce_any(carried[0], axis=carried[0].dims), advance, first)[1:]


def _step(body: Body, x: Any, state: Any) -> tuple[Any, Any]:
    result = body(x, state)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ArgumentError(f"the body of scan must return (y, state), either of which may be None, not {result!r}.")
    return result[0], result[1]


def _pushed(arrays: Any, y: Any) -> Any:
    return map_structure(lambda array, entry: array and array.push_back(entry), arrays, y)


def _frozen(new_state: Any, old_state: Any, running: Tensor) -> Any:
    """Ended sequences keep their state. What all sequences share, such as a counter, goes on."""
    old_state = map_structure(lambda new, old: old if isinstance(new, Tensor | Dim) else new, new_state, old_state)
    return mask_nested(new_state, mask=running, mask_value=old_state, allow_dim_extension=False)
