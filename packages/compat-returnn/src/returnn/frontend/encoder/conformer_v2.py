"""See ``seqloom.models.encoder.conformer_v2``."""

from seqloom.models.encoder.conformer_v2 import *  # noqa: F403
