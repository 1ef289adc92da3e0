"""Checking a config's entries against the schema."""

import numbers
import os
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np

from seqloom.errors import ConfigError, did_you_mean
from seqloom.training.refusals import check_keys
from seqloom_engine.config.aliases import translate_aliases
from seqloom_engine.config.functions import by_keywords
from seqloom_engine.config.options import Options
from seqloom_engine.config.schema import REQUIRED, Details, Keys, alternatives, declarations, describe_type, is_keys

_NO_FIT = object()


def parse_options(entries: Mapping[str, Any]) -> Options:
    """Check the entries that are options, and pass over the others. None stands for the default."""
    entries = translate_aliases(entries)
    given = (each for each in declarations(Options) if entries.get(each.name) is not None)
    return Options(**{x.attribute: _checked(x.name, entries[x.name], x.annotation, x.details) for x in given})


def _checked(name: str, value: Any, annotation: Any, details: Details) -> Any:
    members = alternatives(annotation)
    if Literal[False] in members and isinstance(value, numbers.Integral) and value == 1:
        value = {}
    results = (_conformed(name, value, member, details) for member in members)
    if (result := next((result for result in results if result is not _NO_FIT), _NO_FIT)) is _NO_FIT:
        choices = [choice for member in members for choice in typing.get_args(member) if isinstance(choice, str)]
        hint = did_you_mean(value, choices) if isinstance(value, str) else ""
        raise ConfigError(f"{name} must be {describe_type(annotation)}, not {value!r:.100}.{hint}")
    if isinstance(result, int | float):  # The comparisons are negated to refuse NaN.
        if details.minimum is not None and not result >= details.minimum:
            raise ConfigError(f"{name} must be at least {details.minimum}, not {result}.")
        if details.maximum is not None and not result <= details.maximum:
            raise ConfigError(f"{name} must be at most {details.maximum}, not {result}.")
    return result


def _conformed(name: str, value: Any, wanted: Any, details: Details) -> Any:
    """``value`` as the type ``wanted`` if it has that meaning, and otherwise ``_NO_FIT``."""
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin is Literal:
        return next((choice for choice in arguments if isinstance(value, str | int) and value == choice), _NO_FIT)
    if origin is Callable and callable(value):
        return _function(name, value, details)
    if is_keys(wanted) and isinstance(value, Mapping):
        return _parse_keys(name, value, wanted)
    if origin is Mapping and isinstance(value, Mapping):
        return {
            _key(name, key, arguments[0]): _checked(f"{name}[{key!r}]", item, arguments[1], details)
            for key, item in value.items()
        }
    if origin in (Sequence, Collection):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        if isinstance(items, origin) and not isinstance(items, str | Mapping):
            return [_checked(f"{name}[{index}]", item, arguments[0], details) for index, item in enumerate(items)]
    return _scalar(value, wanted)


def _function(name: str, function: Callable[..., Any], details: Details) -> Callable[..., Any]:
    try:
        return function if details.arguments is None else by_keywords(name, function, details.arguments)
    except ConfigError as error:
        if not details.may_go_unused:
            raise
        return partial(_refuse_call, error)


def _refuse_call(error: ConfigError, /, **arguments: Any) -> NoReturn:
    raise error


def _scalar(value: Any, wanted: Any) -> Any:
    """1e4 is an integer, 1 is true, and a path is a string. So is a number, since ``++model 5`` gives one."""
    if wanted is Any or (wanted is types.NoneType and value is None):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | os.PathLike):
        return os.fspath(value) if wanted is str else _NO_FIT
    if isinstance(value, int | float):
        if wanted is float:
            return value
        if wanted is int and (isinstance(value, int) or value.is_integer()):
            return int(value)
        if wanted is bool and value in (0, 1):
            return bool(value)
        if wanted is str and not isinstance(value, bool):
            return str(value)
    return _NO_FIT


def _key(name: str, key: Any, wanted: type) -> Any:
    is_json_number = wanted is int and isinstance(key, str) and key.isdecimal()
    if (result := int(key) if is_json_number else _scalar(key, wanted)) is _NO_FIT:
        raise ConfigError(f"Each key of {name} must be {describe_type(wanted)}, not {key!r:.100}.")
    return result


def _parse_keys(name: str, given: Mapping[str, Any], cls: type[Keys]) -> Keys:
    declared = {key.name: key for key in declarations(cls)}
    if not cls.takes_others:
        check_keys(name, given, declared)
    values = {}
    for key in declared.values():
        if key.name in given and (given[key.name] is not None or types.NoneType in alternatives(key.annotation)):
            values[key.attribute] = _checked(f"{name}[{key.name!r}]", given[key.name], key.annotation, key.details)
        elif key.default is REQUIRED:
            raise ConfigError(f"{name} lacks the key {key.name!r}.")
    return cls(**values, others={key: value for key, value in given.items() if key not in declared})
