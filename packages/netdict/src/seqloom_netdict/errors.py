"""The error for a network that cannot be built, and the parts of its messages."""

from collections.abc import Iterable, Sequence

from seqloom.errors import ConfigError, did_you_mean

NO_LOOPS = "decoder loops and their search are not supported"


class NetworkError(ConfigError):
    """Everything that is wrong with a ``network`` dict. ``problems`` holds pairs of a layer's name and a message."""

    def __init__(self, problems: Sequence[tuple[str, str]]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = (f"\n  layer {name!r}: {message}" for name, message in self.problems)
        return "the network cannot be built:" + "".join(lines)


class WrongValueError(ConfigError):
    """An option's value is not of its kind. ``wanted`` names that kind, as in "a path"."""

    def __init__(self, wanted: str) -> None:
        super().__init__(f"it must be {wanted}")
        self.wanted = wanted


def with_hint(problem: str, name: str, known: Iterable[str]) -> str:
    """``problem``, which has no full stop, and the known name that ``name`` resembles, if there is one."""
    return f"{problem}.{hint}" if (hint := did_you_mean(name, known)) else problem
