"""The operators of dims."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from seqloom.errors import DimError
from seqloom.tensor import algebra

if TYPE_CHECKING:
    from seqloom.tensor.dim import Dim


def _negated(expression: algebra.Sum) -> algebra.Sum:
    return algebra.plus((), algebra.negate(algebra.sealed(expression)))


class DimArithmetic:
    """Arithmetic acts on each sequence's size, and a difference stops at 0.

    ``+``, ``-`` and ``//`` work on the right end of a dim, and the methods named ``..._left`` on the other one.
    """

    def _as_expression(self) -> algebra.Sum:
        raise NotImplementedError

    @staticmethod
    def _from_expression(expression: algebra.Sum) -> Dim:
        raise NotImplementedError

    def _operand(self, other: Dim | int) -> algebra.Sum:
        if isinstance(other, DimArithmetic):
            return other._as_expression()
        if not hasattr(other, "__index__"):
            raise DimError(f"{self} can be combined with a Dim or an int, not with {other!r}.")
        return algebra.constant(operator.index(other))

    def _divide(self, kind: algebra.Division, other: Dim | int) -> Dim:
        if getattr(other, "dimension", other) == 0:
            raise DimError(f"{self} cannot be divided by zero.")
        return self._from_expression(algebra.divide(kind, self._as_expression(), self._operand(other)))

    def __add__(self, other: Dim | int) -> Dim:
        return self._from_expression(algebra.plus(self._as_expression(), self._operand(other)))

    def __radd__(self, other: int) -> Dim:
        return self._from_expression(algebra.plus(self._operand(other), self._as_expression()))

    def __neg__(self) -> Dim:
        return self._from_expression(_negated(self._as_expression()))

    def __sub__(self, other: Dim | int) -> Dim:
        return self._from_expression(algebra.plus(self._as_expression(), _negated(self._operand(other))))

    def __rsub__(self, other: int) -> Dim:
        difference = algebra.plus(self._operand(other), _negated(self._as_expression()))
        return self._from_expression(algebra.at_zero(difference))

    def __mul__(self, other: Dim | int) -> Dim:
        return self._from_expression(algebra.multiply(self._as_expression(), self._operand(other)))

    def __rmul__(self, other: int) -> Dim:
        return self._from_expression(algebra.multiply(self._operand(other), self._as_expression()))

    def __floordiv__(self, other: Dim | int) -> Dim:
        return self._divide("floordiv", other)

    sub_right = __sub__

    def sub_left(self, other: Dim | int) -> Dim:
        """Remove ``other`` from the start: ``(a + b).sub_left(a) == b``."""
        return self._from_expression(algebra.plus(_negated(self._operand(other)), self._as_expression()))

    def div_left(self, other: Dim | int) -> Dim:
        """Remove an outer factor: ``(a * b).div_left(a) == b``."""
        return self._divide("div_left", other)

    def ceildiv_right(self, other: Dim | int) -> Dim:
        """Like ``//``, but it rounds up."""
        return self._divide("ceildiv", other)

    def ceildiv_left(self, other: Dim | int) -> Dim:
        """Like ``div_left``, but it rounds up."""
        return self._divide("ceildiv_left", other)
