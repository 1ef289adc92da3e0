"""``behavior_version``: which of RETURNN's corrections a program has opted into."""

import warnings
from dataclasses import dataclass

from returnn.config import get_global_config
from seqloom.errors import ConfigError

LATEST = 38


@dataclass
class _Choice:
    fixed: int | None = None
    minimum: int = 16
    """The earlier versions differ only for RETURNN's TensorFlow layers, and its torch backend starts here."""


choice = _Choice()
"""What the program has said through ``BehaviorVersion``. It holds for the whole process."""


def check_version(version: int) -> None:
    """Raise if ``version`` cannot come into force."""
    if choice.fixed not in (None, version):
        raise ConfigError(f"behavior_version cannot become {version}: this process has set it to {choice.fixed}.")
    if version > LATEST:
        warnings.warn(f"behavior_version {version} is unknown, and acts like {LATEST}.", stacklevel=3)


class BehaviorVersion:
    """The version in force: the one that was set, else that of the global config, else the minimum, which is 16."""

    @classmethod
    def get(cls) -> int:
        """The version in force."""
        version = choice.fixed
        if version is None:
            version = get_global_config(return_empty_if_none=True).int("behavior_version", None)
        return choice.minimum if version is None else version

    @classmethod
    def set(cls, version: int | None) -> None:
        """Fix the version for the rest of the process. None does nothing."""
        if version is not None:
            check_version(version)
            choice.fixed = version

    @classmethod
    def set_min_behavior_version(cls, min_behavior_version: int) -> None:
        """Raise the default, and refuse a lower version that was chosen already."""
        choice.minimum = max(choice.minimum, min_behavior_version)
        if cls.get() < min_behavior_version:
            raise ConfigError(f"behavior_version must be at least {min_behavior_version}, but it is {cls.get()}.")
