"""See ``seqloom.models.encoder.conformer``."""

from seqloom.models.encoder.conformer import *  # noqa: F403
