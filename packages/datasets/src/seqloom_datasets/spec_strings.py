"""Dataset specs that are given as a string. They are parsed, never evaluated."""

import re
from collections.abc import Sequence
from typing import Any

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.audio.tables import SUFFIXES as MANIFEST_SUFFIXES
from seqloom_datasets.files import suffix_of
from seqloom_datasets.literals import parse_dict, parse_value

MAX_CHARACTERS = 1_000_000

_BETWEEN_OPTIONS = re.compile(r",(?=\s*+\w++\s*+=)")
"""Other commas belong to a value, such as a list."""


def parse_spec(text: str) -> dict[str, Any]:
    """The options in a dict written out, in ``Class:key=value,...``, or for paths with commas between them."""
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"A dataset spec may have up to {MAX_CHARACTERS:,} characters, but one has {len(text):,}.")
    text = text.strip()
    name, colon, options = text.partition(":")
    try:
        if text.startswith("{"):
            return {key: value for _, key, value in parse_dict(text, "The dataset spec")}
        if colon and name.isidentifier() and len(name) > 1:  # One letter is a drive of Windows.
            return _parse_options(name, options)
    except DataError as error:
        raise ConfigError(str(error)) from None
    paths = [path.strip() for path in text.split(",")]
    if not all(paths):
        raise ConfigError(f"The dataset spec {text!r:.100} has an empty path.")
    return spec_for_files(paths)


def spec_for_files(paths: Sequence[str]) -> dict[str, Any]:
    """The spec for files of one kind, by the suffix of the first."""
    suffix = suffix_of(paths[0])
    if suffix == ".zip":
        return {"class": "OggZipDataset", "path": paths, "audio": {"features": "raw"}, "targets": None}
    if suffix in MANIFEST_SUFFIXES:
        return {"class": "ManifestDataset", "path": paths}
    return {"class": "HDFDataset", "files": paths}


def _parse_options(name: str, text: str) -> dict[str, Any]:
    spec = {"class": name}
    text = text.strip().removesuffix(",")
    for option in _BETWEEN_OPTIONS.split(text) if text else ():
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or not key.isidentifier():
            raise ConfigError(f"A dataset spec that starts with '{name:.60}:' needs key=value, not {option!r:.100}.")
        if key in spec:
            raise ConfigError(f"The dataset spec gives {key:.60} twice.")
        spec[key] = _parse_option(key, value)
    return spec


def _parse_option(key: str, text: str) -> Any:
    """A literal, or else the text as it is, unless it starts like a literal."""
    try:
        return parse_value(text, f"The dataset spec's {key:.60}")
    except DataError:
        if text.startswith(tuple("[({'\"")):
            raise
        return text
