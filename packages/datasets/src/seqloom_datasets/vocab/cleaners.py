"""Functions that normalise a text before it is looked up. Options such as ``orth_post_process`` name them."""

import re
from collections.abc import Callable, Sequence

from seqloom.errors import ConfigError, did_you_mean
from seqloom.libraries import require

Cleaner = Callable[[str], str]
Cleaners = str | Cleaner | Sequence[str | Cleaner] | None


def lowercase(text: str) -> str:
    """In lower case."""
    return text.lower()


def lowercase_keep_special(text: str) -> str:
    """In lower case, apart from words in square or angle brackets, such as ``[NOISE]``."""
    return re.sub(r"\S+", lambda word: word[0] if word[0][0] + word[0][-1] in ("[]", "<>") else word[0].lower(), text)


def collapse_whitespace(text: str) -> str:
    """With single spaces between words, and none at the ends."""
    return " ".join(text.split())


def convert_to_ascii(text: str) -> str:
    """Transliterated to ASCII."""
    return str(require("convert_to_ascii", "unidecode").unidecode(text))


def basic_cleaners(text: str) -> str:
    """In lower case, with single spaces."""
    return collapse_whitespace(lowercase(text))


def transliteration_cleaners(text: str) -> str:
    """In lower-case ASCII, with single spaces."""
    return basic_cleaners(convert_to_ascii(text))


_BY_NAME = {
    function.__name__: function
    for function in (
        lowercase,
        lowercase_keep_special,
        collapse_whitespace,
        convert_to_ascii,
        basic_cleaners,
        transliteration_cleaners,
    )
}


def get_cleaner(cleaners: Cleaners) -> Cleaner:
    """One function that applies all of ``cleaners``: functions, or names with commas between them."""
    if isinstance(cleaners, str):
        cleaners = [name.strip() for name in cleaners.split(",")]
    steps = [
        step if callable(step) else _named(step) for step in ([cleaners] if callable(cleaners) else cleaners or ())
    ]

    def clean(text: str) -> str:
        for step in steps:
            text = step(text)
        return text

    return clean


def _named(name: str) -> Cleaner:
    if name not in _BY_NAME:
        problem = (
            f"The text cleaner {name!r}, which spells out numbers and abbreviations, is not supported."
            if name == "english_cleaners"
            else f"There is no text cleaner {name!r}.{did_you_mean(name, _BY_NAME)}"
        )
        raise ConfigError(f"{problem} Pass a function, or one of: {', '.join(_BY_NAME)}.")
    return _BY_NAME[name]
