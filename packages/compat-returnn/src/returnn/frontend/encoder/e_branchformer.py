"""See ``seqloom.models.encoder.e_branchformer``."""

from seqloom.models.encoder.e_branchformer import *  # noqa: F403
