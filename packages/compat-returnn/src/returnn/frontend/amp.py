"""See ``seqloom.amp``."""

from seqloom.amp import *  # noqa: F403
