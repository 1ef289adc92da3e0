"""The backend contract on JAX, run eagerly on the CPU."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from seqloom.backend import Array, Backend, Scalar, Shape, Size, highest, lowest

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "sigmoid": jax.nn.sigmoid,
    "erf": jax.lax.erf,
    "erfinv": jax.lax.erf_inv,
    "neg": jnp.negative,
    "is_finite": jnp.isfinite,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "truediv": jnp.divide,
    "floordiv": jnp.floor_divide,
}
"""The element-wise ops that ``jax.numpy`` does not have under the contract's name."""


class JaxBackend(Backend):
    """The required primitives, gradients and a trainer. Core composes most fused kernels."""

    name = "jax"
    array_types = (jax.Array, jax.core.Tracer)  # Inside jax.grad, tracers stand in for the arrays.

    def __init__(self) -> None:
        # The contract has int64 indices, and float64.
        jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
        self._key = jax.random.key(0)

    def dtype(self, x: Array) -> str:
        return str(x.dtype.name)

    def shape(self, x: Array) -> tuple[Size, ...]:
        return tuple(x.shape)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        x = jax.lax.stop_gradient(x)
        return np.asarray(x, "float32" if x.dtype == jnp.bfloat16 else None)

    def from_numpy(self, values: NDArray[Any], device: str | None = None) -> Array:
        return jax.device_put(values.copy())

    def full(self, shape: Shape, value: Scalar | Size, dtype: str, device: str | None = None) -> Array:
        return jnp.full(shape, value, dtype)

    def arange(self, size: Size, dtype: str, device: str | None = None) -> Array:
        return jnp.arange(size, dtype=dtype)

    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(dtype)

    def unary(self, op: str, x: Array) -> Array:
        return (_FUNCTIONS.get(op) or getattr(jnp, op))(x)

    def binary(self, op: str, a: Array | Scalar, b: Array | Scalar) -> Array:
        return (_FUNCTIONS.get(op) or getattr(jnp, op))(a, b)

    def where(self, condition: Array, a: Array | Scalar, b: Array | Scalar) -> Array:
        return jnp.where(condition, a, b)

    def reduce(self, op: str, x: Array, axes: Sequence[int]) -> Array:
        if op in ("max", "min") and x.size == 0:
            return getattr(x, op)(tuple(axes), initial=(lowest if op == "max" else highest)(self.dtype(x)))
        return x.sum(tuple(axes), dtype=x.dtype) if op == "sum" else getattr(x, op)(tuple(axes))

    def argmax(self, x: Array, axis: int) -> Array:
        return x.argmax(axis)

    def cumsum(self, x: Array, axis: int) -> Array:
        return x.cumsum(axis, dtype=x.dtype)

    def top_k(self, x: Array, k: Size) -> tuple[Array, Array]:
        values, indices = jax.lax.top_k(x, k)
        return values, indices.astype("int64")

    def argsort(self, x: Array) -> Array:
        return jnp.argsort(x, stable=True).astype("int64")

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def transpose(self, x: Array, order: Sequence[int]) -> Array:
        return x.transpose(order)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return jnp.broadcast_to(x, shape)

    def concat(self, xs: Sequence[Array], axis: int) -> Array:
        return jnp.concatenate(xs, axis)

    def slice(self, x: Array, axis: int, start: Size, stop: Size, step: int = 1) -> Array:
        stop = min(stop, x.shape[axis])
        return jax.lax.slice_in_dim(x, min(start, stop), stop, step, axis)

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return jnp.take(x, indices, axis)

    def take_along(self, x: Array, indices: Array, axis: int) -> Array:
        return jnp.take_along_axis(x, indices, axis)

    def scatter(self, op: str, x: Array, indices: Array, size: Size) -> Array:
        op = "max" if x.dtype == bool and op == "sum" else op
        return getattr(jax.ops, f"segment_{op}")(x, indices, size)

    def nonzero(self, mask: Array) -> Array:
        return self.from_numpy(np.flatnonzero(mask))

    def random(self, distribution: str, shape: Shape, dtype: str, device: str | None = None) -> Array:
        self._key, key = jax.random.split(self._key)
        return getattr(jax.random, distribution)(key, tuple(shape), dtype)

    def set_random_seed(self, seed: int) -> None:
        self._key = jax.random.key(seed)

    def get_random_state(self) -> dict[str, bytes]:
        return {"cpu": jax.random.key_data(self._key).tobytes()}

    def set_random_state(self, state: dict[str, bytes]) -> None:
        self._key = jax.random.wrap_key_data(jnp.frombuffer(state["cpu"], "uint32"))

    def stop_gradient(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    # What follows is optional.

    def gradients(self, function: Callable[[list[Array]], Array], arrays: Sequence[Array]) -> list[Array]:
        return list(jax.grad(function)(list(arrays)))

    def trainer_class(self) -> type[Any]:
        from seqloom_jax.trainer import JaxTrainer

        return JaxTrainer

    def packing_pays(self, x: Array) -> bool:
        return False  # JAX compiles each op for each shape, and nearly every packed batch has a new one.

    # Fused kernels, for those of core's compositions that are slow here.

    def conv(
        self,
        x: Array,
        weight: Array,
        bias: Array | None,
        *,
        strides: Sequence[int],
        dilations: Sequence[int],
        padding: Sequence[tuple[Size, Size]],
        groups: int,
    ) -> Array:
        spatial = "XYZ"[: len(strides)]
        layouts = f"N{spatial}C", f"OI{spatial}", f"N{spatial}C"
        y = jax.lax.conv_general_dilated(x, weight, strides, padding, None, dilations, layouts, groups)
        return y if bias is None else y + bias

    def scan(self, step: Callable[[Array, Array], Array], inputs: Array, state: Array) -> Array:
        _, states = jax.lax.scan(lambda state, x: (step(state, x),) * 2, state, inputs)
        return jnp.concatenate([state[None], states])

    @functools.partial(jax.jit, static_argnums=0)
    def lstm(self, *arrays: Array) -> tuple[Array, Array, Array]:
        return super().lstm(*arrays)  # Core's composition, compiled as a whole.
