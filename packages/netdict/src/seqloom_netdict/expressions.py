"""The code of ``eval`` layers: checking it beforehand, and running it without TensorFlow."""

import ast
import builtins
import dis
import functools
import inspect
import math
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Annotated, Any

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.activations import safe_log
from seqloom_netdict.errors import WrongValueError
from seqloom_netdict.schema import takes_keyword
from seqloom_netdict.tf_math import StandIn

MAX_LENGTH = 10_000

_NAMES = {"sl": sl, "math": math, "numpy": np, "np": np, "safe_log": safe_log}
_SELF = (
    "it uses self, RETURNN's TensorFlow layer. Give a function of source that works on seqloom's tensors, and for "
    "SpecAugment calls sl.audio.specaugment"
)


class _NoLayer:
    def __getattr__(self, name: str) -> Any:
        raise ConfigError(_SELF)


class Expression:
    """A Python expression in ``source(i)``, or a function that takes ``source`` by keyword."""

    def __init__(self, code: Any) -> None:
        self._code = code
        self._free: set[str] = set()
        self._takes_self = isinstance(code, types.FunctionType) and takes_keyword(code, "self")
        if isinstance(code, str):
            tree = _parse(code)
            names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
            bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
            bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
            self._free = {node.id for node in names} - bound - {"source", "tf", "self", *_NAMES, *vars(builtins)}
            faults = list(_faults_in_text(tree))
        elif callable(code):
            faults = list(_faults_in_function(code.__code__)) if isinstance(code, types.FunctionType) else []
        else:
            raise WrongValueError("a string or a function")
        if faults:
            raise ConfigError("; ".join(dict.fromkeys(faults)))

    def unknown_names(self, given: Collection[str]) -> list[str]:
        """The names that it uses, and that are neither built in nor ``given``."""
        return sorted(self._free.difference(given))

    def __call__(self, source: Callable[..., sl.Tensor], tf: StandIn, given: Mapping[str, Any]) -> Any:
        given = {name: _with_tf(value, tf) for name, value in given.items()}
        if isinstance(self._code, str):
            return eval(_compiled(self._code), {**_NAMES, "tf": tf, "source": source, **given})
        return _with_tf(self._code, tf)(source=source, **given, **({"self": _NoLayer()} if self._takes_self else {}))


Code = Annotated[Expression, Expression]
"""The type of the option ``eval``."""


def _parse(text: str) -> ast.Expression:
    if len(text) > MAX_LENGTH:
        raise ConfigError(f"it is longer than {MAX_LENGTH} characters")
    try:
        _compiled(text)
        return ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ConfigError(f"Python cannot read it as an expression ({error})") from error


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> types.CodeType:
    return compile(text.strip(), "<eval layer>", "eval")


def _path(node: ast.AST) -> list[str]:
    """The names in ``a.b.c``, or none if it starts with something else."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names, node = [node.attr, *names], node.value
    return [node.id, *names] if isinstance(node, ast.Name) else []


def _faults_in_path(path: list[str]) -> Iterator[str]:
    if path[0] == "self":
        yield _SELF
    elif path[0] == "tf":
        try:
            functools.reduce(getattr, path[1:], StandIn(None))
        except (ConfigError, AttributeError) as error:
            yield str(error)


def _faults_in_text(tree: ast.Expression) -> Iterator[str]:
    for node in ast.walk(tree):
        if path := _path(node):
            yield from _faults_in_path(path)
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Call):
            if _path(node.value.func)[:1] in (["source"], ["tf"]):
                yield f"{ast.unparse(node)} looks into a TensorFlow tensor. Use a layer such as 'slice' or 'gather'"
        elif isinstance(node, ast.Call) and (path := _path(node.func))[:1] == ["tf"] and not any(_faults_in_path(path)):
            function: Any = functools.reduce(getattr, path[1:], StandIn(None))
            try:
                if not any(isinstance(part, ast.Starred) for part in node.args):
                    inspect.signature(function).bind(*node.args, **{str(word.arg): word for word in node.keywords})
            except TypeError as error:
                yield f"{ast.unparse(node)} has arguments that are not supported ({error})"


def _faults_in_function(code: types.CodeType) -> Iterator[str]:
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path = [*path, step.argval] if path else []
            yield from _faults_in_path(path) if path else ()
        elif step.opname.startswith(("LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")):
            path = [step.argval[-1] if isinstance(step.argval, tuple) else step.argval]
        elif step.opname != "EXTENDED_ARG":
            path = []
            if step.opname == "IMPORT_NAME" and step.argval.lower().startswith("returnn.tf"):
                yield f"it imports {step.argval}, which is TensorFlow code"
            elif isinstance(step.argval, types.CodeType):
                yield from _faults_in_function(step.argval)


def _with_tf(function: Any, tf: StandIn) -> Any:
    """A function that finds the stand-in as its global ``tf``, and if it imports TensorFlow. Other values stay."""
    if not isinstance(function, types.FunctionType):
        return function

    def load(name: str, *more: Any) -> Any:
        return tf if name == "tensorflow" else __import__(name, *more)

    names = {**function.__globals__, "tf": tf, "__builtins__": {**vars(builtins), "__import__": load}}
    twin = types.FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
