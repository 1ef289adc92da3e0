"""One config file, and the ``++key value`` arguments that change it."""

import ast
import functools
import importlib
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine.config.commented_json import parse_json


@dataclass(frozen=True)
class Source:
    """The text of a config file."""

    text: str
    filename: str

    @classmethod
    def read(cls, path: str | Path) -> "Source":
        try:
            return cls(Path(path).read_text(encoding="utf-8-sig"), str(path))
        except OSError as error:
            raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise ConfigError(f"The config {path} is not UTF-8 text: {error}.") from error

    @property
    def is_json(self) -> bool:
        return self.text.lstrip().startswith("{")

    @property
    def is_python(self) -> bool:
        """Whether the file says that it is Python, or turns out to be."""
        if self.text.startswith("#!") or self.filename.endswith(".py"):
            return True
        try:
            return not all(isinstance(statement, ast.Expr) for statement in self.tree.body)
        except ConfigError:
            return False

    @functools.cached_property
    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.text, self.filename)
        except SyntaxError as error:
            raise ConfigError(f"{self.filename}, line {error.lineno}, is not valid Python: {error.msg}.") from error

    def pairs(self) -> Iterator[tuple[str, str]]:
        """The entries of a file of ``key value`` lines, which is RETURNN's oldest format."""
        for number, line in enumerate(self.text.split("\n"), 1):
            match line.partition("#")[0].split(maxsplit=1):
                case [key, text] if not text.startswith("="):
                    yield key, text.strip()
                case [_, *_]:
                    raise ConfigError(
                        f"{self.filename}, line {number}, is not `key value`. "
                        "If the file is meant as Python, start it with the line #!rnn.py to see where its fault is."
                    )

    def run(self, values: dict[str, Any], module_name: str) -> None:
        """Add the file's entries to ``values``, which are its globals if it is Python."""
        path = Path(self.filename).resolve()
        if self.is_json:
            values.update(parse_json(self.text, self.filename))
        elif path.suffix == ".py" and path.with_name("__init__.py").exists():
            values.update({key: value for key, value in vars(_import(path)).items() if not key.startswith("__")})
        else:
            # With a module of that name, pickle finds the config's functions and classes.
            module = sys.modules[module_name] = types.ModuleType(module_name)
            vars(module)["__getattr__"] = functools.partial(_module_attribute, values)
            values.update(__file__=self.filename, __name__=module_name)
            exec(compile(self.tree, self.filename, "exec"), values)


def _module_attribute(values: dict[str, Any], name: str) -> Any:
    if name not in values:
        raise AttributeError(f"The config defines no {name!r}.")
    return values[name]


def _import(path: Path) -> types.ModuleType:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    make_importable(root)
    return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))


def make_importable(folder: Path) -> None:
    """Let ``import`` find the modules in ``folder``."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separate each ``++key value`` and ``++key=value`` from the other arguments of a command line."""
    others, overrides = [], {}
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("++"):
            others.append(argument)
            continue
        key, equals, attached = argument[2:].partition("=")
        if (text := attached if equals else next(remaining, None)) is None or text.startswith("++"):
            raise ConfigError(f"{argument} lacks its value. Write `++key value`.")
        overrides[key] = text[1:] if text.startswith("+-") else text
    return others, overrides


def literal_or_text(text: str) -> Any:
    """The number, list, truth value, ... that ``text`` spells, or else the text itself."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def override_value(key: str, text: str, values: dict[str, Any]) -> Any:
    """What ``++key text`` means: text if the config has text there, a Python expression if it has something else."""
    previous = values.get(key)
    if isinstance(previous, str):
        return text
    if previous is None or text in ("true", "false"):
        return literal_or_text(text)
    try:
        return eval(text, dict(values))
    except Exception as error:
        raise ConfigError(
            f"++{key} {text}: the config gives {key} as {type(previous).__name__}, so the value must be a Python "
            f"expression, but it raised {type(error).__name__}: {error}. For text, write ++{key} \"'{text}'\"."
        ) from error
