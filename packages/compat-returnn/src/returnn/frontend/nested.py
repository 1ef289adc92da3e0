"""See ``seqloom.nested``."""

from seqloom.nested import *  # noqa: F403
