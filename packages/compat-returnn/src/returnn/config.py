"""RETURNN's config object, and the global one.

The frontend imports this module, so the engine, which reads the files, is imported only when there is one to read.
"""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, Literal, overload

from seqloom.errors import ConfigError

if TYPE_CHECKING:
    from seqloom_engine.config.source import Source

__all__ = ["Config", "get_global_config", "global_config_ctx", "set_global_config"]

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Config:
    """Typed entries come from Python or JSON. Untyped ones are text from the command line or ``key value`` lines."""

    def __init__(self, items: Mapping[str, Any] | None = None):
        self.typed_dict: dict[str, Any] = dict(items or {})
        """The globals of the config's Python files."""
        self.dict: dict[str, builtins.list[str]] = {}
        """The untyped entries, split at commas."""
        self.files: builtins.list[str] = []
        """The names of the files that were loaded."""

    def load_file(self, f: str | os.PathLike[str] | IO[str]) -> None:
        """Add the entries of a file, given by its name or open."""
        from seqloom_engine.config.source import Source

        if isinstance(f, str | os.PathLike):
            load_source(self, Source.read(os.fspath(f)))
        else:
            load_source(self, Source(f.read().removeprefix("\ufeff"), "<config>"))

    def add_line(self, key: str, value: str) -> None:
        """Apply ``++key value``. A typed entry stays typed, and any other becomes untyped."""
        from seqloom_engine.config.source import override_value

        if key in self.typed_dict:
            self.typed_dict[key] = override_value(key, value, self.typed_dict)
        else:
            self.dict[key] = [part.strip() for part in value.split(",")]

    def set(self, key: str, value: Any) -> None:
        """Set a typed entry."""
        self.typed_dict[key] = value

    def update(self, dikt: Mapping[str, Any]) -> None:
        """Set typed entries."""
        self.typed_dict.update(dikt)

    def has(self, key: str) -> builtins.bool:
        """Whether there is such an entry, even if it is None."""
        return key in self.typed_dict or key in self.dict

    def is_typed(self, key: str) -> builtins.bool:
        """Whether there is such a typed entry."""
        return key in self.typed_dict

    def is_true(self, key: str, default: builtins.bool = False) -> builtins.bool:
        """Whether the entry, of any type, counts as true."""
        return bool(self.typed_dict[key] if key in self.typed_dict else self.bool(key, default))

    def typed_value(self, key: str, default: Any = None, index: builtins.int | None = None) -> Any:
        """A typed entry, or its item at ``index`` if it is a list. Untyped entries are not seen."""
        value = self.typed_dict.get(key, default)
        return value[index] if index is not None and isinstance(value, list | tuple) else value

    def opt_typed_value(self, key: str, default: Any = None) -> Any:
        """A typed entry, or else the text of an untyped one."""
        return self.typed_dict[key] if key in self.typed_dict else self.value(key, default)

    def value(self, key: str, default: Any, index: builtins.int | None = None, list_join_str: str = ",") -> Any:
        """An entry as a string, or ``default`` if it is missing or None."""
        if self.typed_dict.get(key, self.dict.get(key)) is None:
            return default
        items = self.list(key)
        return list_join_str.join(map(str, items)) if index is None else str(items[index])

    def int(self, key: str, default: Any, index: builtins.int = 0) -> Any:
        """An entry, or its item at ``index``, as an integer. None stays None, and a missing one gives ``default``."""
        return self._scalar(key, default, index, int)

    def float(self, key: str, default: Any, index: builtins.int = 0) -> Any:
        """Like ``int``, as a float."""
        return self._scalar(key, default, index, float)

    def bool(self, key: str, default: Any, index: builtins.int = 0) -> Any:
        """Like ``int``, as a truth value. Text may be true, yes, on or 1, or the opposite of one, in any case."""
        return self._scalar(key, default, index, bool)

    def list(self, key: str, default: Any = None) -> Any:
        """An entry as a list. A single value is a list of one."""
        value = self.typed_dict.get(key, self.dict.get(key))
        if value is None:
            return [] if default is None else default
        return list(value) if isinstance(value, list | tuple) else [value]

    def int_list(self, key: str, default: Any = None) -> builtins.list[builtins.int]:
        """An entry as a list of integers."""
        return [_convert(key, item, int) for item in self.list(key, default)]

    def float_list(self, key: str, default: Any = None) -> builtins.list[builtins.float]:
        """An entry as a list of floats."""
        return [_convert(key, item, float) for item in self.list(key, default)]

    def _scalar(self, key: str, default: Any, index: builtins.int, kind: type) -> Any:
        if not self.has(key):
            return default
        value = self.typed_value(key, index=index) if key in self.typed_dict else self.dict[key][index]
        return None if value is None else _convert(key, value, kind)


def load_source(config: Config, source: Source) -> None:
    """Add the entries of Python code, of JSON, or of ``key value`` lines."""
    config.files.append(source.filename)
    if source.is_json:
        source.run(config.typed_dict, "__returnn_config__")
    elif source.is_python:
        config.typed_dict["config"] = config
        with global_config_ctx(config):
            source.run(config.typed_dict, "__returnn_config__")
    else:
        for key, text in source.pairs():
            config.add_line(key, text)


def parsed_value(config: Config, key: str) -> Any:
    """A typed entry, or else the literal that an untyped one spells, or else its text, or else None."""
    if key in config.typed_dict or key not in config.dict:
        return config.typed_dict.get(key)
    from seqloom_engine.config.source import literal_or_text

    return literal_or_text(",".join(config.dict[key]))


def _convert(key: str, value: Any, kind: type) -> Any:
    try:
        result = _TRUTH[value.lower()] if kind is bool and isinstance(value, str) else kind(value)
        if kind is int and not isinstance(value, str) and result != value:
            raise ValueError("a fraction")
    except (KeyError, TypeError, ValueError):
        raise ConfigError(f"The option {key} must be of type {kind.__name__}, not {value!r}.") from None
    return result


_global_config: Config | None = None


def set_global_config(config: Config | None) -> None:
    """Make ``config`` the one that :func:`get_global_config` returns and that the frontend follows."""
    global _global_config
    _global_config = config


@contextmanager
def global_config_ctx(config: Config) -> Iterator[None]:
    """Make ``config`` the global one inside a ``with`` block."""
    previous = _global_config
    set_global_config(config)
    try:
        yield
    finally:
        set_global_config(previous)


@overload
def get_global_config(*, raise_exception: Literal[False]) -> Config | None: ...
@overload
def get_global_config(*, auto_create: bool = False, return_empty_if_none: bool = False) -> Config: ...
def get_global_config(
    *, raise_exception: bool = True, auto_create: bool = False, return_empty_if_none: bool = False
) -> Config | None:
    """The global config. The options say what happens if there is none."""
    if _global_config is None:
        if auto_create:
            set_global_config(Config())
        elif return_empty_if_none:
            return Config()
        elif raise_exception:
            raise ConfigError(
                "There is no global config. Call set_global_config, or use `with global_config_ctx(...)`."
            )
    return _global_config
