"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from seqloom.training import refusals


@dataclass(kw_only=True)
class LossScaler:
    """Lowers the scale after an overflow, and raises it after a run of updates without one, as torch's does."""

    init_scale: float = 2.0**16
    growth_factor: float = 2.0
    backoff_factor: float = 0.5
    growth_interval: int = 2000
    enabled: bool = True

    scale: float = field(init=False)
    good_updates: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.scale = float(self.init_scale) if self.enabled else 1.0

    @classmethod
    def from_option(cls, option: Mapping[str, Any] | None) -> "LossScaler":
        refusals.check_grad_scaler(option or {})
        return cls(enabled=False) if option is None else cls(**option)

    def record(self, *, overflow: bool) -> None:
        """Follow up on an update."""
        self.good_updates = 0 if overflow else self.good_updates + 1
        if overflow:
            self.scale *= self.backoff_factor
        elif self.good_updates >= self.growth_interval:
            self.scale, self.good_updates = self.scale * self.growth_factor, 0
