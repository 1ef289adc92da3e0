"""``behavior_version``: which of RETURNN's corrections a program has opted into."""

import warnings
from typing import ClassVar

from returnn.config import get_global_config
from seqloom.errors import ConfigError


class BehaviorVersion:
    """The version in force: the one that was set, else that of the global config, else the minimum."""

    LATEST = 38
    fixed: ClassVar[int | None] = None
    minimum: ClassVar[int] = 16
    """The earlier versions differ only for RETURNN's TensorFlow layers, and its torch backend starts here."""

    @classmethod
    def get(cls) -> int:
        """The version in force."""
        version = cls.fixed
        if version is None:
            version = get_global_config(return_empty_if_none=True).int("behavior_version", None)
        return cls.minimum if version is None else version

    @classmethod
    def set(cls, version: int | None) -> None:
        """Fix the version for the rest of the process. None does nothing."""
        if version is not None:
            cls.check(version)
            cls.fixed = version

    @classmethod
    def check(cls, version: int) -> None:
        """Raise if ``version`` cannot come into force."""
        if cls.fixed not in (None, version):
            raise ConfigError(f"behavior_version cannot become {version}: this process has set it to {cls.fixed}.")
        if version > cls.LATEST:
            warnings.warn(f"behavior_version {version} is unknown, and acts like {cls.LATEST}.", stacklevel=3)

    @classmethod
    def set_min_behavior_version(cls, min_behavior_version: int) -> None:
        """Raise the default, and refuse a lower version that was chosen already."""
        cls.minimum = max(cls.minimum, min_behavior_version)
        if cls.get() < min_behavior_version:
            raise ConfigError(f"behavior_version must be at least {min_behavior_version}, but it is {cls.get()}.")
