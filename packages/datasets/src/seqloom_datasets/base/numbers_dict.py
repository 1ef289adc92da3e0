"""Numbers by key, with arithmetic."""

import operator
from collections.abc import Callable, ItemsView, Iterable, KeysView, Mapping
from typing import Any

_Operator = Callable[[Any, Any], Any]


def _method(op: _Operator, reflected: bool = False) -> Callable[["NumbersDict", Any], "NumbersDict"]:
    return lambda self, other: _combine(op, other, self) if reflected else _combine(op, self, other)


class NumbersDict:
    """Numbers by key, and a ``value`` that stands for all other keys. Operators work key by key."""

    def __init__(self, auto_convert: Any = None, numbers_dict: Any = None, broadcast_value: Any = None):
        if isinstance(auto_convert, NumbersDict):
            numbers_dict, broadcast_value = auto_convert.dict, auto_convert.value
        elif isinstance(auto_convert, Mapping):
            numbers_dict = auto_convert
        elif auto_convert is not None:
            broadcast_value = auto_convert
        self.dict: dict[str, Any] = dict(numbers_dict or {})
        self.value: Any = broadcast_value

    def copy(self) -> "NumbersDict":
        """Another with the same numbers."""
        return NumbersDict(self)

    @classmethod
    def constant_like(cls, const_number: Any, numbers_dict: "NumbersDict") -> "NumbersDict":
        """One with the keys of ``numbers_dict``, and this number for each."""
        return numbers_dict.unary_op(lambda _: const_number)

    def __repr__(self) -> str:
        return f"NumbersDict(numbers_dict={self.dict}, broadcast_value={self.value})"

    def __getitem__(self, key: str) -> Any:
        return self.dict[key] if self.value is None else self.dict.get(key, self.value)

    def __setitem__(self, key: str, value: Any) -> None:
        self.dict[key] = value

    def __delitem__(self, key: str) -> None:
        del self.dict[key]

    def __contains__(self, key: str) -> bool:
        return key in self.dict

    def get(self, key: str, default: Any = None) -> Any:
        """The number of a key, or else ``value``, or else ``default``."""
        return self.dict.get(key, default if self.value is None else self.value)

    def pop(self, key: str, *default: Any) -> Any:
        """Remove a key, and return its number."""
        return self.dict.pop(key, *default)

    def keys(self) -> KeysView[str]:
        """The keys that have a number of their own."""
        return self.dict.keys()

    def items(self) -> ItemsView[str, Any]:
        """Those keys with their numbers."""
        return self.dict.items()

    def values(self) -> list[Any]:
        """The numbers of all keys, and then ``value`` if there is one."""
        return [*self.dict.values(), *([] if self.value is None else [self.value])]

    def has_values(self) -> bool:
        """Whether there is any number."""
        return bool(self.values())

    def max_value(self) -> Any:
        """The greatest of :meth:`values`."""
        return max(self.values())

    def min_value(self) -> Any:
        """The least of :meth:`values`."""
        return min(self.values())

    def unary_op(self, op: Callable[[Any], Any]) -> "NumbersDict":
        """The result of ``op`` for each number."""
        numbers = {key: op(number) for key, number in self.items()}
        return NumbersDict(numbers_dict=numbers, broadcast_value=None if self.value is None else op(self.value))

    def any_compare(self, other: Any, cmp: _Operator) -> bool:
        """Whether ``cmp`` holds for any key that both sides have a number for."""
        return any(_combine(cmp, self, other, keep_lone=False).values())

    @classmethod
    def max(cls, items: Iterable[Any]) -> "NumbersDict":
        """For each key, the greatest number in ``items``."""
        return _reduce(max, items)

    @classmethod
    def min(cls, items: Iterable[Any]) -> "NumbersDict":
        """For each key, the least number in ``items``."""
        return _reduce(min, items)

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, reflected=True)
    __truediv__, __floordiv__ = _method(operator.truediv), _method(operator.floordiv)

    def __neg__(self) -> "NumbersDict":
        return self.unary_op(operator.neg)

    def __bool__(self) -> bool:
        return any(self.values())

    def __eq__(self, other: object) -> bool:
        return not self.any_compare(other, operator.ne)


def _combine(op: _Operator, left: Any, right: Any, keep_lone: bool = True) -> NumbersDict:
    """``op`` on each key. A number that only one side has meets the neutral element, or is dropped."""

    def apply(a: Any, b: Any) -> Any:
        if a is not None and b is not None:
            return op(a, b)
        if not keep_lone or b is None:
            return a if keep_lone else None
        return -b if op is operator.sub else op(1, b) if op in (operator.truediv, operator.floordiv) else b

    left, right = NumbersDict(left), NumbersDict(right)
    numbers = {key: apply(left.get(key), right.get(key)) for key in left.dict | right.dict}
    value = apply(left.value, right.value)
    if (left.dict or right.dict) and None in (left.value, right.value):
        value = None
    return NumbersDict(numbers_dict={k: n for k, n in numbers.items() if n is not None}, broadcast_value=value)


def _reduce(op: _Operator, items: Iterable[Any]) -> NumbersDict:
    result = NumbersDict()
    for item in items:
        result = _combine(op, result, item)
    return result
