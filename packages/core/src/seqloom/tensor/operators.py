"""The Python operators of tensors. They broadcast, and none works in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from seqloom import tensor as tensors  # The functions behind the operators need the Tensor class: look them up late.
from seqloom.errors import DTypeError
from seqloom.switches import get_switches

if TYPE_CHECKING:
    from seqloom.tensor.elementwise import Operand
    from seqloom.tensor.tensor import Tensor


Method = TypeVar("Method", bound=Callable[..., Any])


def _named(op: str, method: Method) -> Method:
    """Give the method the name by which messages call it."""
    method.__code__ = method.__code__.replace(co_qualname=f"the operator '{op}'")
    return method


def _operator(op: str) -> Callable[[Any, Operand], Tensor]:
    return _named(op, lambda self, other: tensors.binary(op, self, other))


def _reflected(op: str) -> Callable[[Any, Operand], Tensor]:
    return _named(op, lambda self, other: tensors.binary(op, other, self))


def _unary(op: str) -> Callable[[Any], Tensor]:
    return _named(op, lambda self: tensors.unary(op, self))


def _equality(op: str) -> Any:
    def compare(self: Any, other: Any) -> Any:
        comparable = isinstance(other, Operators | bool | int | float | complex | str) or hasattr(other, "__array__")
        return tensors.binary(op, self, other) if comparable else NotImplemented

    return _named(op, compare)


class Operators:
    """A base class of ``Tensor``. ``& | ~`` are logical, and ``==`` is element-wise."""

    __slots__ = ()

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("truediv"), _reflected("truediv")
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _operator("mod"), _reflected("mod")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")
    __neg__, __invert__, __abs__ = _unary("neg"), _unary("logical_not"), _unary("abs")
    __floor__, __ceil__ = _unary("floor"), _unary("ceil")
    __hash__ = object.__hash__
    __array_ufunc__ = None  # Makes NumPy leave `np.float32(2) * tensor` to us.
    __iter__ = None

    def __bool__(self) -> bool:
        if get_switches().strict_tensor_bool:
            raise DTypeError(
                f"{self} has no truth value. Write `x is not None` to test for a tensor, and use sl.cond or sl.where "
                "to branch on its values."
            )
        return True

    def __getitem__(self, index: object) -> NoReturn:
        raise DTypeError(f"{self} cannot be indexed by position. Use sl.gather or sl.slice with one of its dims.")
