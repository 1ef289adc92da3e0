"""See ``seqloom.models.decoder.transformer``."""

from seqloom.models.decoder.transformer import *  # noqa: F403
