"""Parametrizations: a module's attribute reads as a function of its parameter, computed anew at each access."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from seqloom.errors import ArgumentError, did_you_mean
from seqloom.nn.interception import PARAMETRIZATIONS, intercept
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.dropout import dropout
from seqloom.run_ctx import get_run_ctx
from seqloom.tensor import Tensor, wrap
from seqloom.tensor.axes import calling_op

M = TypeVar("M", bound=Module)


def register_parametrization(
    module: M, param_name: str, parametrization: Callable[..., Tensor], *, keep_existing_param: bool = True
) -> M:
    """Make the attribute read as ``parametrization(parameter)``. Checkpoints keep the parameter under its key.

    Without ``keep_existing_param`` it reads as ``parametrization()``. That takes the parameter's place, and may be a
    module with parameters of its own.
    """
    if is_parametrized(module, param_name):
        raise ArgumentError(f"{param_name!r} of {module} has a parametrization already. Remove that first.")
    if not isinstance(vars(module).get(param_name), Parameter):
        names = [name for name, _ in module.named_parameters(recurse=False)]
        raise ArgumentError(
            f"{calling_op()} needs one of the parameters {names} of {module}, but got {param_name!r}."
            + did_you_mean(param_name, names)
        )
    if keep_existing_param and isinstance(parametrization, Module) and list(parametrization.parameters()):
        raise ArgumentError(f"the parameters of {parametrization} would not be saved. Pass keep_existing_param=False.")
    if not keep_existing_param:
        setattr(module, param_name, parametrization)
    read = parametrization if keep_existing_param else _result_of
    intercept(module, PARAMETRIZATIONS, {**vars(module).get(PARAMETRIZATIONS, {}), param_name: read})
    return module


def _result_of(parametrization: Callable[[], Tensor]) -> Tensor:
    return parametrization()


def remove_parametrization(module: M, param_name: str) -> M:
    """Make the attribute a plain parameter again: the original, or if that was not kept, one with the current value."""
    if not is_parametrized(module, param_name):
        raise ArgumentError(f"{param_name!r} of {module} has no parametrization.")
    others = dict(vars(module)[PARAMETRIZATIONS])
    if others.pop(param_name) is _result_of:
        setattr(module, param_name, Parameter(getattr(module, param_name)))
    intercept(module, PARAMETRIZATIONS, others)
    return module


def is_parametrized(module: Module, param_name: str | None = None) -> bool:
    """Whether that attribute, or any, has a parametrization."""
    names = vars(module).get(PARAMETRIZATIONS, {})
    return bool(names) if param_name is None else param_name in names


@dataclass
class WeightDropout:
    """Dropout with a full mask."""

    drop_prob: float

    def __call__(self, param: Tensor) -> Tensor:
        return dropout(param, self.drop_prob)


@dataclass
class WeightNoise:
    """Normal noise, in training."""

    std: float

    def __call__(self, param: Tensor) -> Tensor:
        if not get_run_ctx().is_train_flag_enabled(func=WeightNoise.__call__):
            return param
        noise = param.backend.random("normal", param.layout.shape(), param.dtype, param.device)
        return param + wrap(noise, param.layout) * self.std


def weight_dropout(module: M, param_name: str, *, drop_prob: float) -> M:
    """In training, apply dropout to a parameter whenever it is used."""
    return register_parametrization(module, param_name, WeightDropout(drop_prob))


def weight_noise(module: M, param_name: str, *, std: float) -> M:
    """In training, add normal noise to a parameter whenever it is used."""
    return register_parametrization(module, param_name, WeightNoise(std))
