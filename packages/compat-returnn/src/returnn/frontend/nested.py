"""See ``seqloom.ops.nested``."""

from seqloom.ops.nested import *  # noqa: F403
