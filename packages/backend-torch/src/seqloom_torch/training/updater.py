"""From an objective to changed parameters: backward, accumulation, loss scaling, clipping and the optimizer."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from seqloom.errors import ConfigError
from seqloom.training import UpdateRule, Weight, refusals
from seqloom_torch.training import files
from seqloom_torch.training.clipping import treat_gradients
from seqloom_torch.training.optimizers.making import make_optimizer
from seqloom_torch.training.optimizers.state import export_state, import_state, named_members
from seqloom_torch.training.replicas import Replicas
from seqloom_torch.training.shards import local


class Updater:
    """Holds the optimizer, the loss scale and the gradients that wait for the next update."""

    def __init__(
        self,
        rule: UpdateRule,
        replicas: Replicas,
        weights: Mapping[str, Weight],
        device: torch.device,
        grad_scaler: Mapping[str, Any] | None,
    ):
        self._rule, self._replicas, self._module = rule, replicas, replicas.module
        self.optimizer = make_optimizer(rule.optimizer, self._module, weights)
        self._members = named_members(self.optimizer, self._module)
        self._parameters = list({id(p): p for p in (*self._module.parameters(), *self._members.values())}.values())
        refusals.check_grad_scaler(grad_scaler or {})
        self._scaler = torch.amp.GradScaler(device.type, **{"enabled": grad_scaler is not None, **(grad_scaler or {})})
        self._has_gradients = False
        self._before_last_batch: dict[str, torch.Tensor] | None = None
        self._needs_closure = isinstance(self.optimizer, torch.optim.LBFGS)
        if self._needs_closure and (self._scaler.is_enabled() or replicas.group.size > 1):
            raise ConfigError("LBFGS works neither with loss scaling nor in several processes.")

    def set_learning_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group.get("learning_rate_multiplier", 1)

    def begin_last_batch(self) -> None:
        """Set the pending gradients aside, if the rule needs those of the coming batch alone. It may come in parts."""
        if self._rule.gradient_clip_raw_norm and self._before_last_batch is None and self._replicas.group.size == 1:
            scale = self._scaler.get_scale()
            self._before_last_batch = {name: p.grad / scale for name, p in self._members.items() if p.grad is not None}

    def scaled(self, x: torch.Tensor) -> torch.Tensor:
        """``x`` times the loss scale."""
        return self._scaler.scale(x)

    def backward(self, objective: torch.Tensor) -> None:
        """Add to the pending gradients. In a single process, a pass that fails half way leaves them as they were."""
        if self._needs_closure and self._has_gradients:
            raise ConfigError("LBFGS computes its batch several times, so it cannot accumulate gradients.")
        scaled: Any = self.scaled(objective)
        if self._replicas.group.size > 1:
            scaled.backward()
            return
        earlier = [parameter.grad for parameter in self._parameters] if self._has_gradients else []
        if earlier:
            self._clear_gradients()
        try:
            scaled.backward()
        except BaseException:
            self._clear_gradients()
            raise
        finally:
            for parameter, gradient in zip(self._parameters, earlier, strict=False):
                if gradient is not None:
                    parameter.grad = gradient if parameter.grad is None else gradient.add_(parameter.grad)
            self._has_gradients = bool(earlier)
        self._has_gradients = True

    def _clear_gradients(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        self._has_gradients = False

    def update(self, seed: int, recompute: Callable[[], torch.Tensor]) -> float | None:
        """Apply the pending gradients. ``recompute`` gives the last batch's objective again, for LBFGS."""
        self._replicas.before_update()
        norm = None
        if self._needs_closure:
            self.optimizer.step(lambda: self._evaluate(seed, recompute))  # type: ignore[arg-type, return-value]
        elif any(parameter.grad is not None for parameter in self._members.values()):
            self._scaler.unscale_(self.optimizer)
            norm = self._treat_gradients(seed)
            if not self._rule.skip_nonfinite or math.isfinite(norm or 0):
                self._scaler.step(self.optimizer)
            self._scaler.update()
        self._clear_gradients()
        self._before_last_batch = None
        self._replicas.after_update()
        return norm

    def _evaluate(self, seed: int, recompute: Callable[[], torch.Tensor]) -> torch.Tensor:
        self._clear_gradients()
        self.backward(objective := recompute())
        self._treat_gradients(seed)
        return objective.detach()

    def _treat_gradients(self, seed: int) -> float | None:
        return treat_gradients(self._rule, self._members, self._before_last_batch or {}, seed, self._replicas.norm)

    def end_epoch(self) -> None:
        self._clear_gradients()
        self._replicas.end_epoch(self._slots().values())

    # State

    def export_state(self) -> dict[str, Any]:
        scaler = {"grad_scaler": self._scaler.state_dict()} if self._scaler.is_enabled() else {}
        return export_state(self.optimizer, self._rule.optimizer, self._module) | scaler

    def import_state(self, path: Path) -> None:
        content = files.load(path)
        import_state(self.optimizer, self._module, content, path)
        if self._scaler.is_enabled() and (saved := content.get("grad_scaler")):
            progress = {key: saved[key] for key in ("scale", "_growth_tracker")}
            self._scaler.load_state_dict(self._scaler.state_dict() | progress)

    @torch.no_grad()
    def get_local_state(self) -> dict[str, NDArray[Any]]:
        tensors = self._replicas.own_tensors(self._slots())
        for name, parameter in self._members.items():
            if (gradient := parameter.grad) is not None:
                kind = "sparse_gradient" if gradient.is_sparse else "gradient"
                tensors[f"{kind}.{name}"] = local(gradient).to_dense()
        return {name: files.to_numpy(tensor) for name, tensor in tensors.items()}

    @torch.no_grad()
    def set_local_state(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, tensor in self._replicas.own_tensors(self._slots()).items():
            if name in arrays:
                tensor.copy_(files.from_numpy(arrays[name]))
        for name, parameter in self._members.items():
            if (array := arrays.get(f"gradient.{name}")) is not None:
                parameter.grad = torch.zeros_like(parameter)
                local(parameter.grad).copy_(files.from_numpy(array))
            elif (array := arrays.get(f"sparse_gradient.{name}")) is not None:
                parameter.grad = files.from_numpy(array).to(parameter).to_sparse(1)
        self._has_gradients = any(parameter.grad is not None for parameter in self._parameters)
        self._replicas.resumed(with_gradients=self._has_gradients)

    def _slots(self) -> dict[str, torch.Tensor]:
        return {
            f"slot.{name}.{key}": slot
            for name, parameter in self._members.items()
            for key, slot in self.optimizer.state.get(parameter, {}).items()
            if torch.is_tensor(slot)
        }
