"""The learning-rate file. It looks like Python, for the tools that evaluate it, but here it is only parsed."""

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqloom.errors import DataError
from seqloom_engine.storage.atomic import replacing

MAX_BYTES = 32 * 2**20
_META = ":meta:"
_CONSTANTS = {"nan": math.nan, "inf": math.inf}


@dataclass
class EpochData:
    """One epoch's entry. An epoch that is only planned has no scores."""

    learning_rate: float | None
    scores: dict[str, float] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)


def write_rate_file(path: Path, epochs: Mapping[int, EpochData]) -> None:
    lines = ["{"]
    for epoch, data in sorted(epochs.items()):
        entries = {**data.scores, **{_META + key: value for key, value in data.meta.items()}}
        body = "".join(f"\n{key!r}: {value!r}," for key, value in sorted(entries.items())) + ("\n" if entries else "")
        lines.append(f"{epoch}: EpochData(learningRate={data.learning_rate!r}, error={{{body}}}),")
    with replacing(path) as temporary:
        temporary.write_text("\n".join([*lines, "}\n"]), encoding="utf-8")


def read_rate_file(path: Path) -> dict[int, EpochData]:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no learning-rate file.")
    try:
        root = ast.parse(path.read_text(encoding="utf-8-sig").strip() or "{}", mode="eval").body
        if not isinstance(root, ast.Dict):
            raise _unexpected(root, "a dict of epochs")
        return {int(_scalar(key)): _epoch_data(value) for key, value in zip(root.keys, root.values, strict=True)}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        reason = f"line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else error
        raise DataError(f"The learning-rate file {path} cannot be read ({reason}). Repair or remove it.") from error


def _epoch_data(node: ast.expr) -> EpochData:
    match node:
        case ast.Call(func=ast.Name(id="EpochData"), args=positional, keywords=keywords):
            arguments = dict(zip(("learningRate", "error"), positional, strict=False))
            arguments |= {keyword.arg or "": keyword.value for keyword in keywords}
        case _:
            raise _unexpected(node, "EpochData(...)")
    rate = _scalar(arguments.get("learningRate") or arguments.get("learning_rate") or ast.Constant(None))
    data = EpochData(None if rate is None else float(rate), meta=_entries(arguments.get("meta")))
    for key, value in _entries(arguments.get("error")).items():
        if key.startswith(_META):
            data.meta[key.removeprefix(_META)] = value
        elif value is not None:
            data.scores[key] = float(value)
    return data


def _entries(node: ast.expr | None) -> dict[str, Any]:
    if isinstance(node, ast.Dict):
        return {str(_scalar(key)): _scalar(value) for key, value in zip(node.keys, node.values, strict=True)}
    value = None if node is None else _scalar(node)
    return {} if value is None else {"old_format_score": value}


def _scalar(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_scalar(operand)
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np" | "numpy"), attr=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np" | "numpy"), attr=name), args=[argument]) if (
            name.startswith(("float", "int", "str"))
        ):
            return _scalar(argument)
        case ast.Call(func=ast.Name(id="float"), args=[argument]):
            return float(_scalar(argument))
    raise _unexpected(node, "a number or a string; the file is parsed, not run as code")


def _unexpected(node: ast.expr | None, expected: str) -> ValueError:
    return ValueError(f"line {node.lineno if node else '?'}: expected {expected}")
