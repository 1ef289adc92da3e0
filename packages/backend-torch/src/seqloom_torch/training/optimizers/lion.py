"""The Lion optimizer (Chen et al. 2023, "Symbolic Discovery of Optimization Algorithms")."""

from collections.abc import Callable
from typing import Any

import torch

from seqloom.errors import ArgumentError


class Lion(torch.optim.Optimizer):
    """Steps by the sign of a mix of momentum and gradient. A config names it ``"lion"``.

    With ``decoupled_weight_decay``, the decay per step is ``weight_decay`` times the rate relative to ``lr``.
    ``use_triton`` has no effect.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        use_triton: bool | None = None,
        decoupled_weight_decay: bool = False,
    ):
        if not all(0 <= beta <= 1 for beta in betas):
            raise ArgumentError(f"The betas of Lion must be between 0 and 1, not {betas}.")
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self._decay_unit = lr if decoupled_weight_decay else 1.0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Gives the result of ``closure``, which is called first."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                rate, (beta1, beta2) = group["lr"], group["betas"]
                for parameter in group["params"]:
                    if (gradient := parameter.grad) is None:
                        continue
                    state = self.state[parameter]
                    if not state:
                        state["exp_avg"] = torch.zeros_like(parameter)
                    parameter.mul_(1 - rate * group["weight_decay"] / self._decay_unit)
                    parameter.add_(state["exp_avg"].lerp(gradient, 1 - beta1).sign_(), alpha=-rate)
                    state["exp_avg"].lerp_(gradient, 1 - beta2)
        return loss
