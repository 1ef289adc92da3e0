"""The backend contract's primitives on TensorFlow. Each works eagerly, and in a graph whose shapes hold None."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from seqloom.backend import Array, Backend, Scalar, Shape, Size
from seqloom.backend.primitives import COMPARISON_OPS, LOGICAL_OPS, UNARY_OPS
from seqloom.errors import BackendError
from seqloom_tf import devices
from seqloom_tf.collective import sum_over_ranks
from seqloom_tf.recording import Recording
from seqloom_tf.stream import RandomStream

T = TypeVar("T")

_ARRAY_TYPES = (tf.Tensor, tf.Variable)
_UNARY = {op: getattr(tf.math, "negative" if op == "neg" else op) for op in UNARY_OPS}
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    **{op: getattr(tf.math, op) for op in ("add", "truediv", "floordiv", "pow", "maximum", "minimum")},
    **{op: getattr(tf.math, op) for op in (*COMPARISON_OPS, *LOGICAL_OPS)},
    "sub": tf.math.subtract,
    "mul": tf.math.multiply,
    "mod": tf.math.floormod,
}
_TAKES_BOOLS = frozenset({"equal", "not_equal", *LOGICAL_OPS})


def as_array(value: Array | Scalar, dtype: tf.DType) -> Array:
    """A Python scalar as an array of ``dtype``. An array stays as it is."""
    if isinstance(value, _ARRAY_TYPES):
        return value
    # TensorFlow refuses a scalar of another kind, such as 0 for a bool.
    kind = float if dtype.is_floating else int if dtype.is_integer else bool if dtype.is_bool else type(value)
    return tf.convert_to_tensor(kind(value), dtype)


def as_float64(value: Array | Scalar) -> Array:
    """``tf.cast`` alone would take a Python float through float32."""
    return tf.cast(as_array(value, tf.float64), tf.float64)


def as_shape(sizes: Shape) -> Array:
    """Sizes as the vector that ops take. TensorFlow sees through it to those that are ints."""
    return tf.convert_to_tensor([n if isinstance(n, int) else tf.cast(n, tf.int32) for n in sizes], tf.int32)


def widened(x: Array) -> Array:
    """Half precision as float32. TensorFlow adds in the dtype of the operands, so a sum would soon stop growing."""
    return tf.cast(x, tf.float32) if x.dtype in (tf.float16, tf.bfloat16) else x


def _operands(a: Array | Scalar, b: Array | Scalar) -> tuple[Array, Array]:
    array: Array = a if isinstance(a, _ARRAY_TYPES) else b
    return as_array(a, array.dtype), as_array(b, array.dtype)


def _ordered(x: Array) -> Array:
    """Bools as integers, because TensorFlow can neither order nor add them."""
    return tf.cast(x, tf.int32) if x.dtype == tf.bool else x


class TensorFlowPrimitives(Backend):
    """Everything that the contract requires. ``TensorFlowBackend`` adds the fused kernels."""

    name = "tensorflow"
    array_types = _ARRAY_TYPES

    def __init__(self) -> None:
        self._stream = RandomStream()

    def dtype(self, x: Array) -> str:
        return str(x.dtype.name)

    def shape(self, x: Array) -> tuple[Size, ...]:
        if x.shape.rank is None:
            raise BackendError(f"seqloom needs the rank of {x}. Give it a shape, in which sizes may be None.")
        known = tuple(x.shape.as_list())
        if None not in known:
            return known
        traced = tf.unstack(tf.shape(x))
        return tuple(traced[axis] if size is None else size for axis, size in enumerate(known))

    def to_numpy(self, x: Array) -> NDArray[Any]:
        if tf.is_symbolic_tensor(x) or (isinstance(x, tf.Variable) and self.is_tracing()):
            raise BackendError("a tensor has no values while TensorFlow traces. Compute with ops, or run eagerly.")
        values = np.asarray(x.numpy(), object if x.dtype == tf.string else None)
        if x.dtype == tf.string:
            return np.char.decode(values.astype(bytes), "utf-8")
        return values.astype("float32") if x.dtype == tf.bfloat16 else values

    def from_numpy(self, values: NDArray[Any], device: str | None = None) -> Array:
        return self.to_device(tf.convert_to_tensor(values, tf.string if values.dtype.kind in "OSU" else None), device)

    def full(self, shape: Shape, value: Scalar | Size, dtype: str, device: str | None = None) -> Array:
        with devices.placed_on(device):
            scalar = tf.cast(as_array(value, tf.as_dtype(dtype)), dtype)
            return tf.fill(as_shape(shape), scalar) if len(shape) else scalar

    def arange(self, size: Size, dtype: str, device: str | None = None) -> Array:
        with devices.placed_on(device):
            return tf.cast(tf.range(size), dtype)

    def cast(self, x: Array, dtype: str) -> Array:
        return tf.cast(tf.convert_to_tensor(x), dtype)

    def unary(self, op: str, x: Array) -> Array:
        if x.dtype.is_integer or x.dtype.is_bool:
            if op == "is_finite":
                return tf.ones_like(x, tf.bool)
            if op in ("floor", "ceil", "round") or (op == "abs" and x.dtype.is_unsigned):
                return tf.convert_to_tensor(x)
        if op == "logical_not":
            return tf.logical_not(tf.cast(x, tf.bool))
        if op == "erfinv":
            return tf.cast(tf.math.erfinv(widened(x)), x.dtype)
        return _UNARY[op](x)

    def binary(self, op: str, a: Array | Scalar, b: Array | Scalar) -> Array:
        x, y = _operands(a, b)
        if x.dtype == tf.bool and op not in _TAKES_BOOLS:
            return tf.cast(_BINARY[op](_ordered(x), _ordered(y)), tf.bool)
        if op in ("maximum", "minimum") and x is not a:  # At a tie the first operand gets the gradient.
            x, y = y, x
        return _BINARY[op](x, y)

    def where(self, condition: Array, a: Array | Scalar, b: Array | Scalar) -> Array:
        return tf.where(condition, *_operands(a, b))

    def reduce(self, op: str, x: Array, axes: Sequence[int]) -> Array:
        if x.dtype == tf.bool:
            op = "all" if op in ("all", "min") else "any"
        if op == "sum":
            return tf.cast(tf.reduce_sum(widened(x), list(axes)), x.dtype)
        return getattr(tf.math, f"reduce_{op}")(x, list(axes))

    def argmax(self, x: Array, axis: int) -> Array:
        return tf.argmax(x, axis)

    def cumsum(self, x: Array, axis: int) -> Array:
        return tf.cast(tf.cumsum(widened(x), axis), x.dtype)

    def top_k(self, x: Array, k: Size) -> tuple[Array, Array]:
        values, indices = tf.math.top_k(_ordered(x), k)
        return tf.cast(values, x.dtype), tf.cast(indices, tf.int64)

    def argsort(self, x: Array) -> Array:
        if x.dtype.is_floating:  # top_k would leave even the values around a NaN unsorted.
            x = self.where(tf.math.is_nan(x), np.inf, x)
        # Both reverse the order without overflow, and top_k keeps equal values in theirs.
        reverse = tf.negative if x.dtype.is_floating else tf.bitwise.invert
        return self.top_k(reverse(_ordered(x)), self.shape(x)[-1])[1]

    def matmul(self, a: Array, b: Array) -> Array:
        return tf.matmul(a, b)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return tf.reshape(x, as_shape(shape))

    def transpose(self, x: Array, order: Sequence[int]) -> Array:
        return tf.transpose(x, as_shape(order))

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return tf.broadcast_to(x, as_shape(shape))

    def concat(self, xs: Sequence[Array], axis: int) -> Array:
        return tf.concat(list(xs), axis)

    def slice(self, x: Array, axis: int, start: Size, stop: Size, step: int = 1) -> Array:
        return tf.convert_to_tensor(x)[(slice(None),) * axis + (slice(start, stop, step),)]

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        # The gradient of a gather along axis 0 is an IndexedSlices. That of a reshape makes it an ordinary array.
        return tf.gather(x if axis else tf.reshape(x, as_shape(self.shape(x))), indices, axis=axis)

    def take_along(self, x: Array, indices: Array, axis: int) -> Array:
        others = [other for other in range(x.shape.rank) if other != axis]
        whole = [other for other in others if indices.shape[other] == 1]
        matched = [other for other in others if other not in whole]
        order = [*matched, axis, *whole]
        x, indices = tf.transpose(x, order), tf.transpose(indices, order)
        indices = self.reshape(indices, self.shape(indices)[: len(matched) + 1])
        picked = tf.gather(x, indices, batch_dims=len(matched)) if matched else self.take(x, indices, 0)
        return tf.transpose(picked, np.argsort(order))

    def scatter(self, op: str, x: Array, indices: Array, size: Size) -> Array:
        rest = self.shape(x)[1:]
        if op == "sum" and 0 not in x.shape[1:]:  # Its gradient is a plain gather. That of a segment sum also masks.
            return tf.scatter_nd(tf.expand_dims(indices, 1), x, tf.cast(as_shape((size, *rest)), indices.dtype))
        result = tf.cast(getattr(tf.math, f"unsorted_segment_{op}")(_ordered(x), indices, size), x.dtype)
        if op == "sum" or not x.dtype.is_floating:
            return result
        # The search starts from the largest finite value, which would win over a row of nothing but infinities.
        infinity = tf.constant(-np.inf if op == "max" else np.inf, x.dtype)
        others = tf.math.unsorted_segment_sum(tf.cast(tf.not_equal(x, infinity), tf.int32), indices, size)
        return tf.where(others > 0, result, infinity)

    def nonzero(self, mask: Array) -> Array:
        return tf.squeeze(tf.where(mask), 1)

    def random(self, distribution: str, shape: Shape, dtype: str, device: str | None = None) -> Array:
        with devices.placed_on(device):
            return self._stream.draw(distribution, as_shape(shape), dtype)

    def set_random_seed(self, seed: int | Array) -> None:
        self._stream.restart(seed)

    def get_random_state(self) -> dict[str, bytes]:
        return {"cpu": self._stream.tell()}

    def set_random_state(self, state: dict[str, bytes]) -> None:
        self._stream.seek(state["cpu"])

    def stop_gradient(self, x: Array) -> Array:
        return tf.stop_gradient(x)

    def parameter(self, x: Array, trainable: bool) -> Array:
        if isinstance(x, tf.Variable) and x.trainable == trainable:
            return x
        if tf.inside_function():
            raise BackendError("parameters cannot be made, moved or frozen while TensorFlow traces. Do that before.")
        with devices.placed_on(self.device(x)):
            return tf.Variable(x, trainable=trainable)

    def assign(self, parameter: Array, value: Array) -> Array:
        if not isinstance(parameter, tf.Variable):  # The user has put an array in the variable's place.
            return value
        parameter.assign(value, read_value=False)
        return parameter

    def set_trainable(self, parameter: Array, trainable: bool) -> Array:
        return self.parameter(parameter, trainable)

    def may_be_mistake(self, error: Exception) -> bool:
        refusals = tf.errors.InvalidArgumentError, tf.errors.NotFoundError, tf.errors.UnimplementedError
        return isinstance(error, refusals) or super().may_be_mistake(error)

    def gradients(self, function: Callable[[list[Array]], Array], arrays: Sequence[Array]) -> list[Array]:
        stand_ins = [tf.identity(x) for x in arrays]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(stand_ins)
            result = tf.identity(function(stand_ins))
        return [tf.convert_to_tensor(x) for x in tape.gradient(result, stand_ins, unconnected_gradients="zero")]

    def map_gradient(self, x: Array, function: Callable[[Array], Array]) -> Array:
        mapped = tf.custom_gradient(lambda y: (tf.identity(y), lambda g: function(tf.convert_to_tensor(g))))
        return mapped(tf.convert_to_tensor(x))

    def start_recording(self, x: Array) -> object:
        return Recording(x) if tf.executing_eagerly() else None  # A graph is its own record.

    def recorded_gradient(self, y: Array, x: Array, recording: object) -> Array | None:
        if not tf.executing_eagerly():
            (gradient,) = tf.gradients(y, [x])
        else:
            gradient = recording.gradient(y, x) if isinstance(recording, Recording) else None
        return None if gradient is None else tf.convert_to_tensor(gradient)

    def sum_over_processes(self, x: Array) -> Array:
        return sum_over_ranks(x)

    def trainer_class(self) -> type[Any]:
        from seqloom_tf.training import TensorFlowTrainer

        return TensorFlowTrainer

    def device(self, x: Array) -> str:
        return devices.seqloom_name(x.device) if devices.gpu_count() else "cpu"

    def to_device(self, x: Array, device: str | None) -> Array:
        if device is None or device == self.device(x):
            return x
        with devices.placed_on(device):
            return tf.identity(x)

    def is_tracing(self) -> bool:
        return not tf.executing_eagerly()

    def scope(self) -> Hashable:
        return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()

    def packing_pays(self, x: Array) -> bool:
        if tf.executing_eagerly():
            return self.device(x) == "cpu"
        return not under_xla()

    def as_size(self, x: Array) -> Size:
        return int(x) if tf.executing_eagerly() else tf.cast(x, tf.int32)

    def larger_size(self, a: Size, b: Size) -> Size:
        return tf.maximum(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else max(a, b)

    def cond(self, condition: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        if tf.executing_eagerly():
            return super().cond(condition, if_true, if_false)
        result: T = tf.cond(condition, if_true, if_false)
        return result

    def while_loop(
        self,
        condition: Callable[[list[Array]], Array],
        body: Callable[[list[Array]], list[Array]],
        state: list[Array],
    ) -> list[Array]:
        if tf.executing_eagerly():
            return super().while_loop(condition, body, state)
        state = [tf.convert_to_tensor(x) for x in state]
        ranks = [tf.TensorShape([None] * x.shape.rank) for x in state]
        return list(tf.while_loop(lambda *xs: condition(list(xs)), lambda *xs: body(list(xs)), state, ranks))


def under_xla() -> bool:
    """Whether the current graph will be compiled, so that its shapes must not depend on the data."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None
