"""Types for annotating a config's functions."""

from typing import Protocol, TypeAlias

import numpy as np

from seqloom.nn.module import Module
from seqloom.tensor import TensorDict

RawTensorTypes: TypeAlias = int | float | complex | bool | str | np.number | np.ndarray
"""What ``convert_to_tensor`` takes on every backend."""


class GetModelFunc(Protocol):
    """A config's ``get_model``."""

    def __call__(self, *, epoch: int, step: int) -> Module: ...


class StepFunc(Protocol):
    """A config's ``train_step`` or ``forward_step``."""

    def __call__(self, *, model: Module, extern_data: TensorDict) -> None: ...
