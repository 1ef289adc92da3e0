"""The stages of an ``UpdateRule`` between the summed gradients and the optimizer: noise, clipping and the norm."""

from collections.abc import Callable, Mapping, Sequence

import torch

from seqloom.training import UpdateRule
from seqloom_torch.training.shards import local, sharded_like


@torch.no_grad()
def treat_gradients(
    rule: UpdateRule,
    parameters: Mapping[str, torch.nn.Parameter],
    earlier: Mapping[str, torch.Tensor],
    seed: int,
    joint_norm: Callable[[Sequence[torch.Tensor], float], torch.Tensor],
) -> float | None:
    """Change the gradients in place. ``earlier`` is their part from before the last batch. Gives the rule's norm."""
    gradients = [_values(parameter) for parameter in parameters.values() if parameter.grad is not None]
    length = None
    if rule.gradient_clip_global_norm and rule.gradient_clip_raw_norm:
        length = joint_norm(_of_last_batch(parameters, earlier), 2)
    if rule.gradient_noise:
        _add_noise(gradients, rule.gradient_noise, seed)
    if rule.gradient_clip:
        for gradient in gradients:
            local(gradient).clamp_(-rule.gradient_clip, rule.gradient_clip)
    if rule.gradient_clip_norm:
        for gradient in gradients:
            factor = (rule.gradient_clip_norm / joint_norm([gradient], 2)).clamp(max=1)
            local(gradient).mul_(factor.to(gradient.device))
    norm = joint_norm(gradients, rule.norm_order) if rule.norm_order else None
    if rule.gradient_clip_global_norm:
        if length is None:
            length = norm if norm is not None and rule.norm_order == 2 else joint_norm(gradients, 2)
        factor = (rule.gradient_clip_global_norm / (length + 1e-6)).clamp(max=1)
        torch._foreach_mul_([local(gradient) for gradient in gradients], factor.to(gradients[0].device))
    if rule.gradient_nan_inf_filter:
        for gradient in gradients:
            local(gradient).nan_to_num_(0, 0, 0)
    return None if norm is None else float(norm)


def _add_noise(gradients: Sequence[torch.Tensor], deviation: float, seed: int) -> None:
    generator = torch.Generator(gradients[0].device).manual_seed(seed)
    for gradient in gradients:
        noise = torch.empty(gradient.shape, device=gradient.device)
        torch.nn.init.trunc_normal_(noise, 0, deviation, -2 * deviation, 2 * deviation, generator)
        gradient.add_(sharded_like(gradient, noise))


def _of_last_batch(
    parameters: Mapping[str, torch.nn.Parameter], earlier: Mapping[str, torch.Tensor]
) -> list[torch.Tensor]:
    return [
        (parameter.grad - earlier[name]).to_dense() if name in earlier else _values(parameter)
        for name, parameter in parameters.items()
        if parameter.grad is not None
    ]


def _values(parameter: torch.nn.Parameter) -> torch.Tensor:
    """The gradient as a dense tensor that can be changed in place."""
    assert parameter.grad is not None
    if parameter.grad.is_sparse:
        parameter.grad = parameter.grad.coalesce()
        return parameter.grad.values()
    return parameter.grad
