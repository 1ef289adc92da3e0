"""Finding the user's mistake after an op has failed, by comparing its arguments with their annotations.

Looking afterwards costs nothing while calls succeed, and cannot refuse an argument that works. A lack of
memory, a framework's own signals and the errors of callbacks pass as they are.
"""

import functools
import inspect
import numbers
import re
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from seqloom.errors import DimError, DTypeError, SeqloomError
from seqloom.ops.support import Function
from seqloom.tensor import Dim, Tensor
from seqloom.tensor.alignment import explain_failure, may_be_mistake
from seqloom.tensor.axes import calling_op, show_dims

# For each annotation that is checked, the class of the values that fit it.
_ACCEPTED: dict[Any, type] = {bool: numbers.Integral, int: numbers.Integral, float: numbers.Real}
_ACCEPTED |= {cls: cls for cls in (Tensor, Dim, str, types.NoneType)}
# These arguments name axes of a tensor, each of them once.
_AXES = ("axis", "axes", "dims", "in_dims", "in_spatial_dims", "indices_dim", "reduce")


def explained(op: Function) -> Function:
    """Make an op name a wrong argument, where it would end in an exception that is not one of ours.

    This adds a call, so the few ops that take only microseconds test their operand themselves, with ``wrong_type``.
    """

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return op(*args, **kwargs)
        except SeqloomError:
            raise
        except Exception as error:
            if may_be_mistake(error):
                _explain(error, op, args, kwargs)
            raise

    explaining = typing.cast(Function, call)
    # calling_op reads the name from the frame.
    explaining.__code__ = explaining.__code__.replace(co_name=op.__name__, co_qualname=op.__qualname__)
    return explaining


def wrong_type(argument: str, value: Any, annotation: Any) -> SeqloomError:
    """The error for an argument that does not fit its annotation."""
    expected = re.sub(r"\w+\.", "", annotation.__name__ if type(annotation) is type else str(annotation))
    message = f"{calling_op()} needs {expected} for {argument}, but got {_described(value)}."
    if "Tensor" not in expected:
        return DimError(f"{message} A Dim names an axis.") if "Dim" in expected else DTypeError(message)
    if isinstance(value, tuple) and value and isinstance(value[0], Tensor):
        message += " Many ops and modules return a tensor together with dims or a state. Unpack that result."
    elif hasattr(value, "shape") and not isinstance(value, Tensor):
        message += " Give an array its dims with sl.convert_to_tensor(x, dims=[...])."
    return DTypeError(message)


def _explain(error: Exception, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    signature, annotations = inspect.signature(op), typing.get_type_hints(op)
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return  # Python's own message names the missing or unknown argument.
    if any(map(callable, arguments.values())) and _left_seqloom(error):
        return  # It is a callback's.
    for name, value in arguments.items():
        for entry in value if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL else [value]:
            if not _fits(entry, annotations.get(name, Any)):
                raise wrong_type(name, entry, annotations[name]) from None
        if name in _AXES and isinstance(value, list | tuple) and len(set(value)) < len(value):
            raise DimError(f"{calling_op()} got the same dim twice in {name}={show_dims(value)}.") from None
    # A state, whose annotation allows anything, may hold strings on NumPy beside another backend's tensors.
    tensors = list(_tensors_in(value for name, value in arguments.items() if "Tensor" in str(annotations.get(name))))
    if len({x.backend for x in tensors}) > 1:
        explain_failure(*tensors)


def _left_seqloom(error: Exception) -> bool:
    """Whether it was raised in, or has passed through, code that is not ours."""
    import traceback  # Only a failure needs it.

    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return not all(module.startswith("seqloom.") for module in modules)


def _fits(value: Any, annotation: Any) -> bool:
    """Whether a value may be what an annotation asks for. One that is not known here fits everything."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, part) for part in parts)
    if origin in (Sequence, Collection):
        return isinstance(value, Collection) and not isinstance(value, str) and all(_fits(x, parts[0]) for x in value)
    if origin is tuple and ... not in parts:
        return isinstance(value, Sequence) and len(value) == len(parts) and all(map(_fits, value, parts))
    if origin is Callable:
        return callable(value)
    if annotation in (bool, int, float) and not isinstance(value, numbers.Number | str | Tensor):
        return getattr(value, "ndim", None) == 0  # Such an array, or NumPy's bool, serves as a number.
    return isinstance(value, _ACCEPTED.get(annotation, object))


def _tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor) and value.storage is not None:
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _described(value: Any) -> str:
    """A value in a few words. An array's entries are not shown, because that would read the device's memory."""
    if isinstance(value, list | tuple):
        entries = ", ".join([*map(_described, value[:4]), *["..."] * (len(value) > 4)])
        return f"({entries})" if isinstance(value, tuple) else f"[{entries}]"
    if isinstance(value, Tensor | Dim):
        return repr(value)
    return f"an array of the type {type(value).__name__}" if hasattr(value, "shape") else reprlib.repr(value)
