"""Random tensors and dropout. Each backend has one stream, which ``set_random_seed`` starts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.backend import Array, Backend, Shape, get_backend
from seqloom.backend.dtypes import check_dtype, is_float_dtype
from seqloom.errors import ArgumentError
from seqloom.ops.checks import one_of
from seqloom.ops.creation import new_layout, placement
from seqloom.ops.diagnosis import explained
from seqloom.ops.support import sizes_like, with_roles
from seqloom.tensor import Dim, Operand, Tensor, binary, cast, convert_to_tensor, unary, wrap
from seqloom.tensor.axes import calling_op
from seqloom.tensor.defaults import get_default_float_dtype


@explained
def set_random_seed(seed: int) -> None:
    """Start the selected backend's random stream again."""
    get_backend().set_random_seed(int(seed) % 2**63)


def get_random_state() -> dict[str, bytes]:
    """Where the selected backend's random stream stands."""
    return get_backend().get_random_state()


@explained
def set_random_state(state: dict[str, bytes]) -> None:
    """Go back to a result of ``get_random_state``."""
    get_backend().set_random_state(state)


@explained
def random(
    dims: Sequence[Dim],
    *,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    distribution: str,
    mean: Operand | None = None,
    stddev: Operand | None = None,
    bound: Operand | None = None,
    minval: Operand | None = None,
    maxval: Operand | None = None,
    seed: int | Sequence[int] | None = None,
    algorithm: str | None = None,
    explicit_state: Tensor | None = None,
    auto_update_state: bool | None = None,
    static: bool | None = None,
    out: Tensor | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """Draw from "uniform", "normal" or "truncated_normal".

    Uniform values are from ``minval`` (0) up to but without ``maxval`` (1, or the size of ``sparse_dim``), or within
    ``bound`` of 0. A truncated normal is cut at ``minval`` and ``maxval``, by default two deviations from the mean.

    The values come from the backend's stream, whatever ``algorithm`` says. A ``seed`` makes them ``static``: the same
    in each call and on each backend. They are written to ``out`` if that is given.
    """
    if explicit_state is not None or auto_update_state:
        raise ArgumentError("random has no explicit state. Use a seed, or sl.get_random_state and sl.set_random_state.")
    if seed is not None and static is False:
        raise ArgumentError("a seed gives the same values in each call. To start the stream, use sl.set_random_seed.")
    like = out if like is None and out is not None and out.storage is not None else like
    dtype = out.dtype if dtype is None and out is not None else dtype
    layout = new_layout(dims, feature_dim, sparse_dim)
    backend, device = placement(device, like)
    dtype = check_dtype(dtype or (get_default_float_dtype() if sparse_dim is None else "int32"))
    one_of("distribution", distribution, ("uniform", "normal", "truncated_normal"))
    source = "normal" if distribution == "normal" else "uniform"
    precision = "float32" if is_float_dtype(dtype) and dtype != "float64" else "float64"
    x = wrap(_draw(backend, source, layout.shape(), precision, device, seed), layout.dense())
    mean, stddev, bound, minval, maxval = (
        n.to_device(x.device) if isinstance(n, Tensor) else n for n in (mean, stddev, bound, minval, maxval)
    )
    if bound is not None:
        minval, maxval = -bound, bound
    if distribution == "uniform":
        x = _uniform(x, minval, maxval, integers=not is_float_dtype(dtype), classes=sparse_dim)
    else:
        mean, stddev = 0.0 if mean is None else mean, 1.0 if stddev is None else stddev
        x = x if distribution == "normal" else _truncated_normal(x, mean, stddev, minval, maxval)
        x = x * stddev + mean
    x = with_roles(cast(x, dtype), feature_dim, sparse_dim)
    if out is None:
        return x
    raw = x.copy_compatible_to_dims_raw(out.dims, add_dims=False)
    out.raw_tensor = raw if out.storage is None else backend.assign(out.raw_tensor, raw)
    return out


def _draw(
    backend: Backend, source: str, shape: Shape, dtype: str, device: str | None, seed: int | Sequence[int] | None
) -> Array:
    if seed is None:
        return backend.random(source, shape, dtype, device)
    if not all(isinstance(size, int) for size in shape):
        raise ArgumentError("a seed needs dims whose widths are known while tracing. Remove it, or use static dims.")
    if np.min(seed) < 0:
        raise ArgumentError(f"{calling_op()} needs a seed from 0 up, but got {seed}.")
    generator = np.random.default_rng(seed)
    draw: Any = generator.random if source == "uniform" else generator.standard_normal
    return backend.from_numpy(np.asarray(draw(tuple(shape), dtype)), device)


def _uniform(unit: Tensor, low: Operand | None, high: Operand | None, *, integers: bool, classes: Dim | None) -> Tensor:
    """Stretch values from 0 to 1 between two limits."""
    if high is None and integers:
        if classes is None:
            raise ArgumentError("random integers need a maxval or a sparse_dim.")
        high = sizes_like(classes, unit)
    low, high = 0 if low is None else low, 1 if high is None else high
    _require_in_order(low, high)
    x = unit * (high - low) + low
    return unary("floor", x) if integers else x


def _truncated_normal(
    unit: Tensor, mean: Operand, stddev: Operand, minval: Operand | None, maxval: Operand | None
) -> Tensor:
    """Standard normal values that stay within the limits when scaled, by inverting the distribution function."""
    _require_in_order(minval, maxval)
    if not isinstance(stddev, Tensor) and stddev == 0:
        return unit  # Scaling leaves only the mean.
    low = -2.0 if minval is None else (minval - mean) / stddev
    high = 2.0 if maxval is None else (maxval - mean) / stddev
    first, last = (
        unary("erf", convert_to_tensor(limit / math.sqrt(2), _backend=unit.backend, device=unit.device))
        for limit in (low, high)
    )
    x = unary("erfinv", unit * (last - first) + first) * math.sqrt(2)
    return binary("minimum", binary("maximum", x, low), high)


def _require_in_order(low: Operand | None, high: Operand | None) -> None:
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        raise ArgumentError(f"{calling_op()} cannot draw from {low} up to {high}. Is minval above maxval?")


@explained
def random_uniform(
    dims: Sequence[Dim],
    *,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    minval: Operand | None = None,
    maxval: Operand | None = None,
    seed: int | Sequence[int] | None = None,
    algorithm: str | None = None,
    explicit_state: Tensor | None = None,
    auto_update_state: bool | None = None,
    static: bool | None = None,
    out: Tensor | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """``random`` with the uniform distribution."""
    return random(
        dims,
        distribution="uniform",
        dtype=dtype,
        device=device,
        sparse_dim=sparse_dim,
        feature_dim=feature_dim,
        minval=minval,
        maxval=maxval,
        seed=seed,
        algorithm=algorithm,
        explicit_state=explicit_state,
        auto_update_state=auto_update_state,
        static=static,
        out=out,
        like=like,
    )


@explained
def random_normal(
    dims: Sequence[Dim],
    *,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    mean: Operand | None = 0.0,
    stddev: Operand | None = 1.0,
    seed: int | Sequence[int] | None = None,
    algorithm: str | None = None,
    explicit_state: Tensor | None = None,
    auto_update_state: bool | None = None,
    static: bool | None = None,
    out: Tensor | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """``random`` with the normal distribution."""
    return random(
        dims,
        distribution="normal",
        dtype=dtype,
        device=device,
        sparse_dim=sparse_dim,
        feature_dim=feature_dim,
        mean=mean,
        stddev=stddev,
        seed=seed,
        algorithm=algorithm,
        explicit_state=explicit_state,
        auto_update_state=auto_update_state,
        static=static,
        out=out,
        like=like,
    )


@explained
def random_truncated_normal(
    dims: Sequence[Dim],
    *,
    dtype: str | None = None,
    device: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    mean: Operand | None = 0.0,
    stddev: Operand | None = 1.0,
    minval: Operand | None = None,
    maxval: Operand | None = None,
    seed: int | Sequence[int] | None = None,
    algorithm: str | None = None,
    explicit_state: Tensor | None = None,
    auto_update_state: bool | None = None,
    static: bool | None = None,
    out: Tensor | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """``random`` with the truncated normal distribution."""
    return random(
        dims,
        distribution="truncated_normal",
        dtype=dtype,
        device=device,
        sparse_dim=sparse_dim,
        feature_dim=feature_dim,
        mean=mean,
        stddev=stddev,
        minval=minval,
        maxval=maxval,
        seed=seed,
        algorithm=algorithm,
        explicit_state=explicit_state,
        auto_update_state=auto_update_state,
        static=static,
        out=out,
        like=like,
    )
