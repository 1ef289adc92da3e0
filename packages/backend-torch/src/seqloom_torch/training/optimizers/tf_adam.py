"""Adam and Nadam by the formulas of TensorFlow 1, with which older models were tuned."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from seqloom.errors import ArgumentError


class TfAdam(torch.optim.Optimizer):
    """Adam by the formulas of TensorFlow 1. A config names it ``"tfadam"``.

    It adds ``eps`` before the bias correction. ``nesterov`` looks one step ahead, without torch's momentum schedule.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        nesterov: bool = False,
    ):
        if not all(0 <= beta < 1 for beta in betas) or eps < 0:
            raise ArgumentError(f"The betas must be from 0 to below 1, and eps at least 0, not {betas} and {eps}.")
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "nesterov": nesterov})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Gives the result of ``closure``, which is called first."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                by_step = defaultdict(list)
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        by_step[self._count_step(parameter)].append(parameter)
                for step, parameters in by_step.items():
                    self._update(group, step, parameters)
        return loss

    def _count_step(self, parameter: torch.Tensor) -> int:
        state = self.state[parameter]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(parameter), exp_avg_sq=torch.zeros_like(parameter))
        state["step"] = step = int(state["step"]) + 1
        return step

    def _update(self, group: dict[str, Any], step: int, parameters: list[Any]) -> None:
        beta1, beta2 = group["betas"]
        gradients = [parameter.grad for parameter in parameters]
        means, squares = ([self.state[p][slot] for p in parameters] for slot in ("exp_avg", "exp_avg_sq"))
        torch._foreach_lerp_(means, gradients, 1 - beta1)
        torch._foreach_mul_(squares, beta2)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)
        divisors = torch._foreach_sqrt(squares)
        torch._foreach_add_(divisors, group["eps"])
        directions = torch._foreach_lerp(means, gradients, 1 - beta1) if group["nesterov"] else means
        rate = group["lr"] * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        torch._foreach_addcdiv_(parameters, directions, divisors, -rate)
