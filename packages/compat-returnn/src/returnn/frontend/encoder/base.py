"""See ``seqloom.models.encoder.base``."""

from seqloom.models.encoder.base import *  # noqa: F403
