"""The error for a network that cannot be built."""

from collections.abc import Sequence

from seqloom.errors import ConfigError

NO_LOOPS = "decoder loops and search (tier 2 of RETURNN's layers) are not supported"


class NetworkError(ConfigError):
    """Everything that is wrong with a ``network`` dict. ``problems`` holds pairs of a layer's name and a message."""

    def __init__(self, problems: Sequence[tuple[str, str]]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = (f"\n  layer {name!r}: {message}" for name, message in self.problems)
        return "the network cannot be built:" + "".join(lines)
