"""See ``seqloom.models.encoder.transformer``."""

from seqloom.models.encoder.transformer import *  # noqa: F403
