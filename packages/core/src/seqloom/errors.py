"""The exceptions for a user's mistakes. Each message names the cause and, where there is one, the likely fix."""

from collections.abc import Iterable

__all__ = [
    "ArgumentError",
    "BackendError",
    "BackendNotFoundError",
    "CheckpointError",
    "ConfigError",
    "DTypeError",
    "DataError",
    "DimError",
    "MissingLibraryError",
    "NotTraceableError",
    "RunContextError",
    "SeqloomError",
    "did_you_mean",
]


class SeqloomError(Exception):
    """The base of all errors that a user can put right. The command line prints these without a traceback."""


class ArgumentError(SeqloomError, ValueError):
    """A call got an argument, or a combination of them, that has no meaning."""


class DimError(SeqloomError, ValueError):
    """A dim is missing, ambiguous, of the wrong size, or has no sizes yet."""


class DTypeError(SeqloomError, TypeError):
    """A value has a dtype or type that the call cannot work with."""


class BackendError(SeqloomError, RuntimeError):
    """A backend is broken, or cannot do what was asked."""


class BackendNotFoundError(BackendError):
    """No installed backend has that name, or handles that type of array."""


class RunContextError(SeqloomError, RuntimeError):
    """A loss or an output was marked in a way that the current step does not allow."""


class ConfigError(SeqloomError, ValueError):
    """A config or a dataset spec lacks an option, or gives one a value that cannot be used."""


class DataError(SeqloomError, ValueError):
    """A data file is missing or malformed, or a sequence does not fit its declaration."""


class CheckpointError(SeqloomError, RuntimeError):
    """A checkpoint is missing or damaged, or does not fit the model."""


class MissingLibraryError(SeqloomError, ImportError):
    """A feature needs a library that is not installed."""


class NotTraceableError(SeqloomError):
    """Some code needs values on the host, so a step that uses it cannot become a graph."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a misspelt ``name``, or "" if nothing known is close."""
    import difflib  # Only a failure needs it.

    matches = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
