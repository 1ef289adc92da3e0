"""What every backend has to implement.

Primitives work on raw arrays and non-negative axis numbers, and know nothing of dims, masks or padding. Any axis may
have size 0. Core has already converted the operands of a call to one dtype.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, TypeAlias, TypeVar

from numpy.typing import NDArray

from seqloom.errors import BackendError

CONTRACT_VERSION = 1
"""It rises when core begins to ask more of a backend, which it then asks only of those written for that version."""

Array: TypeAlias = Any
"""A framework's own array. It has a ``dtype`` that can be compared with another's; integer ones have ``+ - * //``."""
Size: TypeAlias = Any
"""An int, or under a tracer something symbolic that has ``+ - * //``. Core branches on a size only if it is an int."""
Shape: TypeAlias = Sequence[Size]
"""A size for each axis."""
Scalar: TypeAlias = bool | int | float
"""A Python number."""

T = TypeVar("T")

FLOAT_UNARY_OPS = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid", "erf", "erfinv")
UNARY_OPS = (*FLOAT_UNARY_OPS, "neg", "abs", "floor", "ceil", "round", "is_finite", "logical_not")
ARITHMETIC_OPS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "maximum", "minimum")
COMPARISON_OPS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
LOGICAL_OPS = ("logical_and", "logical_or")
REDUCE_OPS = ("sum", "max", "min", "any", "all")
SCATTER_OPS = ("sum", "max", "min")


class Primitives(ABC):
    """The abstract methods are required. The others have defaults that suit an eager framework on the CPU."""

    name: ClassVar[str]
    """The same as in its ``BackendSpec``."""
    array_types: ClassVar[tuple[type, ...]]
    """Instances of these classes, and of their subclasses, belong to this backend."""
    mutable_arrays: ClassVar[bool] = False
    """Whether users can write to an array in place."""

    # Looking at arrays

    @abstractmethod
    def dtype(self, x: Array) -> str:
        """The dtype's name, such as "float32"."""

    @abstractmethod
    def shape(self, x: Array) -> tuple[Size, ...]:
        """The size of each axis, as an int wherever it is known."""

    @abstractmethod
    def to_numpy(self, x: Array) -> NDArray[Any]:
        """The values on the host, without gradient. bfloat16 becomes float32."""

    # Making arrays

    @abstractmethod
    def from_numpy(self, values: NDArray[Any], device: str | None = None) -> Array:
        """An array with these values and their dtype. It may share their memory."""

    @abstractmethod
    def full(self, shape: Shape, value: Scalar | Size, dtype: str, device: str | None = None) -> Array:
        """An array that holds ``value`` everywhere."""

    @abstractmethod
    def arange(self, size: Size, dtype: str, device: str | None = None) -> Array:
        """0, 1, ..., size - 1."""

    @abstractmethod
    def cast(self, x: Array, dtype: str) -> Array:
        """Convert to ``dtype``. Floats become integers by rounding towards zero."""

    # Element-wise. Operands broadcast as in NumPy, and a Python scalar takes the other operand's dtype.

    @abstractmethod
    def unary(self, op: str, x: Array) -> Array:
        """Apply the function that ``op`` names.

        These get floats: "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid", "erf", "erfinv". The
        others are "neg", "abs", "floor", "ceil", "round" (halves to the even neighbour), "is_finite", "logical_not".
        """

    @abstractmethod
    def binary(self, op: str, a: Array | Scalar, b: Array | Scalar) -> Array:
        """Apply the function that ``op`` names. At most one operand is a scalar.

        These keep the dtype: "add", "sub", "mul", "truediv" (of floats), "floordiv" and "mod" (which round down, as in
        Python), "pow", "maximum", "minimum". These give bools: "equal", "not_equal", "less", "less_equal", "greater",
        "greater_equal", "logical_and", "logical_or".
        """

    @abstractmethod
    def where(self, condition: Array, a: Array | Scalar, b: Array | Scalar) -> Array:
        """``a`` where the condition holds, and else ``b``. At most one of the two is a scalar."""

    # Along axes

    @abstractmethod
    def reduce(self, op: str, x: Array, axes: Sequence[int]) -> Array:
        """Remove one or more ``axes`` by "sum", "max", "min", "any" or "all". No elements give the neutral value."""

    @abstractmethod
    def argmax(self, x: Array, axis: int) -> Array:
        """The int64 index of the first largest value along an axis that is not empty."""

    @abstractmethod
    def cumsum(self, x: Array, axis: int) -> Array:
        """Running sums that include each position, in the dtype of ``x``."""

    @abstractmethod
    def top_k(self, x: Array, k: Size) -> tuple[Array, Array]:
        """The ``k`` largest values of the last axis in falling order, and their int64 indices."""

    @abstractmethod
    def argsort(self, x: Array) -> Array:
        """The int64 indices that sort the last axis in rising order. Equal values keep their order."""

    @abstractmethod
    def matmul(self, a: Array, b: Array) -> Array:
        """``[..., n, k]`` times ``[..., k, m]``, where the leading axes broadcast."""

    # Rearranging

    @abstractmethod
    def reshape(self, x: Array, shape: Shape) -> Array:
        """The same elements in row-major order. Every size is given: there is no -1."""

    @abstractmethod
    def transpose(self, x: Array, order: Sequence[int]) -> Array:
        """Axis ``i`` of the result is axis ``order[i]`` of ``x``."""

    @abstractmethod
    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        """Repeat the axes of size 1. ``x`` has the rank of ``shape``."""

    @abstractmethod
    def concat(self, xs: Sequence[Array], axis: int) -> Array:
        """Join arrays along an axis that they have."""

    @abstractmethod
    def slice(self, x: Array, axis: int, start: Size, stop: Size, step: int = 1) -> Array:
        """``x[start:stop:step]`` along ``axis``. None of the three is negative."""

    # Indexing. Indices are int32 or int64, and not negative.

    @abstractmethod
    def take(self, x: Array, indices: Array, axis: int) -> Array:
        """The entries of ``axis`` that the vector ``indices`` lists."""

    @abstractmethod
    def take_along(self, x: Array, indices: Array, axis: int) -> Array:
        """``result[i, j, k] = x[i, indices[i, j, k], k]`` for axis 1. On the other axes ``indices`` may have size 1."""

    @abstractmethod
    def scatter(self, op: str, x: Array, indices: Array, size: Size) -> Array:
        """Combine row ``i`` of ``x`` into row ``indices[i]`` of a result of ``size`` rows, by "sum", "max" or "min".

        A row that gets nothing is 0 for "sum", and unspecified for the others.
        """

    @abstractmethod
    def nonzero(self, mask: Array) -> Array:
        """The int64 positions at which a bool vector is true, in rising order."""

    # Random numbers

    @abstractmethod
    def random(self, distribution: str, shape: Shape, dtype: str, device: str | None = None) -> Array:
        """Floats from the backend's stream: "uniform" on [0, 1), or standard "normal"."""

    @abstractmethod
    def set_random_seed(self, seed: int) -> None:
        """Start the stream again. ``seed`` is below 2**63."""

    @abstractmethod
    def get_random_state(self) -> dict[str, bytes]:
        """Where the stream stands."""

    @abstractmethod
    def set_random_state(self, state: dict[str, bytes]) -> None:
        """Go back to a result of ``get_random_state``."""

    # Parameters and gradients

    @abstractmethod
    def stop_gradient(self, x: Array) -> Array:
        """The same values, through which no gradient flows."""

    def parameter(self, x: Array, trainable: bool) -> Array:
        """The array that stores a parameter, with the values of ``x``. Every primitive accepts it."""
        return x

    def assign(self, parameter: Array, value: Array) -> Array:
        """Give a parameter new values of the same shape and dtype. Returns the array that stores it from now on."""
        return value

    def set_trainable(self, parameter: Array, trainable: bool) -> Array:
        """Say whether a parameter gets gradients. Returns the array that stores it from now on."""
        return parameter

    def gradients(self, function: Callable[[list[Array]], Array], arrays: Sequence[Array]) -> list[Array]:
        """The gradient of the scalar ``function(arrays)`` for each of these float arrays, with its shape and dtype.

        It is zero for an array that the result does not depend on. The function gets stand-ins, so ``arrays`` and the
        gradients that a trainer has collected stay as they are.
        """
        raise BackendError(f"the backend {self.name!r} cannot compute gradients. Choose one that can train.")

    def map_gradient(self, x: Array, function: Callable[[Array], Array]) -> Array:
        """The same values. A gradient that flows back through them is replaced by ``function`` of it."""
        if self.trainer_class() is not None:
            raise BackendError(f"the backend {self.name!r} cannot change gradients.")
        return x

    def start_recording(self, x: Array) -> object:
        """Record what is computed from the float array ``x``, at least while the result of this call is kept."""
        return None

    def recorded_gradient(self, y: Array, x: Array, recording: object) -> Array | None:
        """The gradient of the scalar ``y`` by ``x``, or None if no path was recorded. It can be asked for again.

        ``recording`` is what ``start_recording(x)`` gave, or None if that was not called.
        """
        raise BackendError(f"the backend {self.name!r} cannot compute gradients. Choose one that can train.")

    def sum_over_processes(self, x: Array) -> Array:
        """The sum of ``x`` over the processes of a run, all of which make this call. Its gradient is summed too."""
        return x

    def recording_gradients(self) -> AbstractContextManager[object]:
        """A context in which gradients are recorded even if the caller has turned that off."""
        return nullcontext()

    def inference(self) -> AbstractContextManager[object]:
        """A context in which nothing needs a gradient, now or later, so that the framework need record nothing."""
        return nullcontext()

    def trainer_class(self) -> type[Any] | None:
        """The backend's subclass of ``seqloom.training.Trainer``, or None if it cannot train."""
        return None

    # Devices

    def device(self, x: Array) -> str:
        """Where ``x`` lives: "cpu", or a name such as "cuda:0"."""
        return "cpu"

    def to_device(self, x: Array, device: str | None) -> Array:
        """``x`` on that device, or unchanged for None."""
        return x

    # Tracing

    def is_tracing(self) -> bool:
        """Whether calls are being recorded into a graph that will run on other values."""
        return False

    def may_be_mistake(self, error: Exception) -> bool:
        """Whether a wrong argument may have caused ``error``, so that core may raise a clearer one in its place.

        It must be false for a lack of memory, and for exceptions by which the framework steers its own code.
        """
        return isinstance(error, TypeError | ValueError | AttributeError | LookupError | AssertionError)

    def host_values(self, x: Array) -> NDArray[Any] | None:
        """The values of an array of sizes, or None if core must not base a decision on them."""
        return None if self.is_tracing() else self.to_numpy(x)

    def host_view(self, x: Array) -> NDArray[Any] | None:
        """The memory of ``x`` as a NumPy array, if computing on that loses no gradient and hides nothing from a tracer.

        A decoder's cache is kept in such arrays, so give one only if ``from_numpy`` shares memory too.
        """
        return None

    def scope(self) -> Hashable:
        """Names the current graph and autograd mode. Core reuses a cached array only in the scope that made it."""
        return None

    def packing_pays(self, x: Array) -> bool:
        """Whether ``packing = "auto"`` may pack here, which gives arrays whose shape depends on the data."""
        return self.device(x) == "cpu" and not self.is_tracing()

    def as_size(self, x: Array) -> Size:
        """A scalar integer array as something that a shape can hold."""
        return x

    def larger_size(self, a: Size, b: Size) -> Size:
        """The larger of two sizes."""
        return max(a, b)

    def room_for(self, rows: Size) -> Size:
        """How many rows a packed array gets. A tracer that wants few distinct shapes gives more than ``rows``."""
        return rows

    def cond(self, condition: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        """Call one of two functions, as a scalar bool array says. Both return lists of arrays that correspond."""
        return if_true() if self.to_numpy(condition) else if_false()

    def while_loop(
        self,
        condition: Callable[[list[Array]], Array],
        body: Callable[[list[Array]], list[Array]],
        state: list[Array],
    ) -> list[Array]:
        """Replace ``state`` by ``body(state)`` while the condition holds. Ranks and dtypes stay; sizes may change."""
        while self.to_numpy(condition(state)):
            state = body(state)
        return state
