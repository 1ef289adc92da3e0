"""The expressions that derive dims, in a normal form: equal expressions describe the same dim.

Neither sums nor products commute, because ``a + b`` puts a's entries first and ``a * b`` makes a the outer index. So
only neighbouring terms merge, and a product distributes over its left operand only.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from seqloom.tensor.dim import Dim

Division: TypeAlias = Literal["floordiv", "ceildiv", "div_left", "ceildiv_left"]
Factor: TypeAlias = "Dim | int | Group | Quotient | Twin"


class Term(NamedTuple):
    """``coefficient * factors[0] * factors[1] ...``. The first factor is no int, and no two ints are neighbours."""

    coefficient: int
    factors: tuple[Factor, ...]


Sum: TypeAlias = tuple[Term, ...]


@dataclass(frozen=True)
class Group:
    """A sum in parentheses."""

    content: Sum


@dataclass(frozen=True)
class Twin:
    """The sizes of ``content`` under another identity."""

    content: Sum


@dataclass(frozen=True)
class Quotient:
    """A division that does not cancel."""

    kind: Division
    content: Sum
    divisor: Sum


_COMPOUND = (Group, Twin, Quotient)
_OPERATORS = frozenset("+-*/")


def constant(value: int) -> Sum:
    """The expression for a number."""
    return (Term(value, ()),) if value else ()


def single(factor: Factor) -> Sum:
    """The expression that is just this factor."""
    return (Term(1, (factor,)),)


def sole_factor(expression: Sum) -> Factor | None:
    """The inverse of ``single``, or None."""
    if len(expression) == 1 and expression[0].coefficient == 1 and len(expression[0].factors) == 1:
        return expression[0].factors[0]
    return None


def add(left: Sum, right: Sum) -> Sum:
    """``left + right``."""
    while left and right and left[-1].factors == right[0].factors:
        total, factors = left[-1].coefficient + right[0].coefficient, right[0].factors
        left, right = left[:-1], right[1:]
        if total:
            return (*left, Term(total, factors), *right)
    return left + right


def negate(expression: Sum) -> Sum:
    """``-expression``, which cancels it from either side."""
    return tuple(Term(-coefficient, factors) for coefficient, factors in reversed(expression))


def plus(left: Sum, right: Sum) -> Sum:
    """``add`` for whole dims. A difference has stopped at 0 before more is added, so it keeps its parentheses.

    Adding back just what was taken is the exception: ``(t - 1) + 1`` is ``t``.
    """
    total = add(left, right)
    if len(total) != abs(len(left) - len(right)) and _subtracts(left + right):
        total = add(*(sealed(a) if any(t.coefficient > 0 for t in b) else a for a, b in ((left, right), (right, left))))
    return at_zero(_opened(total), left + right)


def _only_subtracts(expression: Sum) -> bool:
    return bool(expression) and expression[0].coefficient < 0 and all(term.coefficient < 0 for term in expression)


def at_zero(total: Sum, parts: Sum = ()) -> Sum:
    """``total`` in parentheses if it only subtracts, but its ``parts`` did not.

    Adding ``b - (a + b)`` adds 0, whereas adding ``-a`` subtracts.
    """
    return single(Group(total)) if _only_subtracts(total) and not _only_subtracts(parts) else total


def _opened(expression: Sum) -> Sum:
    """Without parentheses around the whole, except for those of ``at_zero``."""
    inner = sole_factor(expression)
    return inner.content if isinstance(inner, Group) and not _only_subtracts(inner.content) else expression


def _subtracts(expression: Sum) -> bool:
    return any([term.coefficient < 0 for term in expression])  # noqa: C419  # A generator takes twice as long.


def sealed(expression: Sum) -> Sum:
    """A difference of dynamic dims in parentheses. Any other expression stays as it is."""
    both_signs = len({term.coefficient < 0 for term in expression}) == 2
    dynamic = both_signs and any(dim.dimension is None for dim, _ in atoms(expression))
    return single(Group(expression)) if dynamic else expression


def multiply(left: Sum, right: Sum) -> Sum:
    """``left * right``."""
    return functools.reduce(add, (_multiply_term(term, right) for term in left if right), ())


def _multiply_term(term: Term, right: Sum) -> Sum:
    if len(right) > 1:
        return right if term == (1, ()) else (Term(term.coefficient, (*term.factors, Group(right))),)
    return _product(term.coefficient, (*term.factors, right[0].coefficient, *right[0].factors))


def _product(coefficient: int, factors: tuple[Factor, ...]) -> Sum:
    """Bring one product into normal form."""
    kept: list[Factor] = []
    for factor in factors:
        if not isinstance(factor, int):
            kept.append(factor)
        elif not kept or factor == 0:
            coefficient *= factor
        else:
            coefficient *= -1 if factor < 0 else 1
            if isinstance(kept[-1], int):
                kept[-1] *= abs(factor)
            elif abs(factor) != 1:
                kept.append(abs(factor))
    return _opened((Term(coefficient, tuple(kept)),)) if coefficient else ()


def divide(kind: Division, dividend: Sum, divisor: Sum) -> Sum:
    """``dividend / divisor``, which is not zero. It cancels if the dividend is a product with it on that side."""
    if divisor == constant(1) or not dividend:
        return dividend
    if dividend == divisor:
        return constant(1)
    if kind.endswith("left"):
        guess = _without_prefix(dividend[0], divisor[0])
        product = multiply(divisor, guess)
    else:
        guess = functools.reduce(add, (_without_suffix(term, divisor) for term in dividend))
        product = multiply(guess, divisor)
    if product == dividend:
        return guess
    inner = sole_factor(dividend)
    if isinstance(inner, Quotient) and inner.kind == kind:
        return single(Quotient(kind, inner.content, multiply(inner.divisor, divisor)))
    return single(Quotient(kind, dividend, divisor))


def _without_prefix(term: Term, prefix: Term) -> Sum:
    return _product(term.coefficient // prefix.coefficient, term.factors[len(prefix.factors) :])


def _without_suffix(term: Term, suffix: Sum) -> Sum:
    number, factors = suffix[0] if len(suffix) == 1 else Term(1, (Group(suffix),))
    rest = term.factors[: len(term.factors) - len(factors)]
    if rest and isinstance(rest[-1], int):
        return _product(term.coefficient, (*rest[:-1], rest[-1] // number))
    return _product(term.coefficient if rest else term.coefficient // number, rest)


def substitute(expression: Sum, expression_of: Callable[[Dim], Sum]) -> Sum:
    """The normal form after each dim is replaced by an expression with the same sizes."""

    def of_factor(factor: Factor) -> Sum:
        if isinstance(factor, Group):
            return at_zero(substitute(factor.content, expression_of))
        if isinstance(factor, Quotient):
            return divide(factor.kind, *(substitute(part, expression_of) for part in (factor.content, factor.divisor)))
        if isinstance(factor, Twin):
            return single(factor)
        return constant(factor) if isinstance(factor, int) else expression_of(factor)

    def of_term(term: Term) -> Sum:
        product = functools.reduce(multiply, map(of_factor, term.factors), constant(abs(term.coefficient)))
        if term.coefficient < 0:
            return negate(sealed(product))
        return sealed(product) if len(expression) > 1 else product

    return at_zero(functools.reduce(add, map(of_term, expression), ()), expression)


def atoms(expression: Sum, *, falling: bool = False) -> Iterator[tuple[Dim, bool]]:
    """The dims in an expression, each with whether the result can fall as that dim grows."""
    for coefficient, factors in expression:
        for factor in factors:
            if isinstance(factor, _COMPOUND):
                yield from atoms(factor.content, falling=falling or coefficient < 0)
                if isinstance(factor, Quotient):
                    yield from atoms(factor.divisor, falling=True)
            elif not isinstance(factor, int):
                yield factor, falling or coefficient < 0


def evaluate(expression: Sum, value_of: Callable[[Dim], Any], maximum: Callable[[Any, int], Any]) -> Any:
    """The value for given values of the dims, which may be ints or arrays. A difference stops at 0."""
    total: Any = 0
    for product, factors in expression:
        for factor in factors:
            if isinstance(factor, _COMPOUND):
                value = evaluate(factor.content, value_of, maximum)
                if isinstance(factor, Quotient):
                    divisor = evaluate(factor.divisor, value_of, maximum)
                    value = (value + divisor - 1 if factor.kind.startswith("ceil") else value) // divisor
            else:
                value = factor if isinstance(factor, int) else value_of(factor)
            product = product * value
        total = total + product
    return maximum(total, 0) if _subtracts(expression) else total


def describe(expression: Sum) -> str:
    """The expression as Python would write it, with the dims' names."""
    text = ""
    for coefficient, factors in expression:
        parts = [] if factors and abs(coefficient) == 1 else [str(abs(coefficient))]
        for factor in factors:
            parts.append(_describe_factor(factor, first=not parts))
        text += ("-" if coefficient < 0 else "+") + "*".join(parts)
    return text.removeprefix("+") or "0"


def _describe_factor(factor: Factor, *, first: bool) -> str:
    if isinstance(factor, Group):
        return _describe_operand(factor.content)
    if isinstance(factor, Twin):
        return f"{_describe_operand(factor.content)}:keys"
    if isinstance(factor, Quotient):
        dividend, divisor = _describe_operand(factor.content), _describe_operand(factor.divisor)
        if factor.kind.startswith("ceil"):
            return f"ceil({dividend}/{divisor})"
        return f"{dividend}//{divisor}" if first else f"({dividend}//{divisor})"
    return str(factor if isinstance(factor, int) else factor.name or factor.dimension or "?")


def _describe_operand(expression: Sum) -> str:
    """In parentheses, unless it is one name or number."""
    text = describe(expression)
    return text if _OPERATORS.isdisjoint(text) else f"({text})"
