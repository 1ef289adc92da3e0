"""The names that RETURNN gives to classes and functions in configs, where they also go into experiments' hashes."""

import importlib
from collections.abc import Callable
from typing import Any

import seqloom

# Of a name that several of these have, the first is its home.
_HOMES = (
    "tensor_array",
    "init",
    "audio.mel",
    "audio.specaugment",
    "decoder.transformer",
    "encoder.base",
    "encoder.conformer",
    "encoder.conformer_v2",
    "encoder.e_branchformer",
    "encoder.transformer",
)


def build_dict(cls: Callable[..., Any], **kwargs: Any) -> dict[str, Any]:
    """``seqloom.build_dict``, with the module paths of ``returnn.frontend``."""
    for home in (f"returnn.frontend.{home}" for home in _HOMES):
        if getattr(importlib.import_module(home), cls.__qualname__, None) is cls:
            return {"class": f"{home}.{cls.__qualname__}", **kwargs}
    return seqloom.build_dict(cls, **kwargs)
