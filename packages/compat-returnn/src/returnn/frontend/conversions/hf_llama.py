"""See ``seqloom.models.conversions.hf_llama``."""

from seqloom.models.conversions.hf_llama import *  # noqa: F403
