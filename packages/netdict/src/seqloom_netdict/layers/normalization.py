"""The norms."""

from typing import Literal

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.axes import Axes, batch_of, either_axes, features_of, in_place_of
from seqloom_netdict.builtin_layer import BuiltinLayer, borrowed
from seqloom_netdict.initializers import Initializer
from seqloom_netdict.registry import register_layer


@register_layer("layer_norm")
def layer_norm(layer: BuiltinLayer, x: sl.Tensor, *, epsilon: float = 1e-6) -> sl.Tensor:
    dim = features_of(x)
    scale, bias = layer.parameter("scale", [dim], 1.0), layer.parameter("bias", [dim])
    return in_place_of(borrowed(sl.LayerNorm, in_dim=dim, eps=epsilon, scale=scale, bias=bias)(x), x, {})


@register_layer("norm")
def norm(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    axis: Axes | None = None,
    axes: Axes | None = None,
    param_shape: Axes = "F",
    scale: bool = True,
    bias: bool = True,
    epsilon: float = 1e-6,
) -> sl.Tensor:
    dims = layer.axes(x, either_axes(axis, axes))
    mean, variance = _moments(x, dims, masked=not layer.leaks(*dims))
    y = (x - mean) * sl.rsqrt(variance + epsilon)
    own = [dim for dim in x.dims if dim in layer.axes(x, param_shape)] if scale or bias else []
    y = y * layer.parameter("scale", own, 1.0) if scale else y
    return y + layer.parameter("bias", own) if bias else y


def _moments(x: sl.Tensor, dims: list[sl.Dim], *, masked: bool) -> tuple[sl.Tensor, sl.Tensor]:
    with sl.switches_ctx(moments_unmasked_mean=True):
        return sl.moments(x, dims, use_mask=masked)


@register_layer("batch_norm")
def batch_norm(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    use_shift: bool = True,
    use_std: bool = True,
    use_sample: float = 0.0,
    force_sample: bool = False,
    momentum: float | None = None,
    epsilon: float = 1e-3,
    update_sample_only_in_training: bool | None = None,
    delay_sample_update: bool | None = None,
    param_version: Literal[0, 1, 2] | None = None,
    gamma_init: Initializer = 1.0,
    beta_init: Initializer = 0.0,
    masked_time: bool | None = None,
) -> sl.Tensor:
    """The "sample" is the running statistics, and ``use_sample`` their share in training."""
    recent, training = layer.behavior_version >= 12, sl.get_run_ctx().train_flag
    if recent and masked_time is None:
        raise ConfigError("batch norm needs masked_time from behavior_version 12 on")
    version = 2 * recent if param_version is None else param_version
    momentum = (0.1 if recent else 0.99) if momentum is None else momentum
    # TensorFlow's fused kernel updates only in training, and by the unbiased variance.
    fused = version == 2 and masked_time is False and use_shift and use_std and not use_sample and not force_sample
    only_in_training = fused or (recent if update_sample_only_in_training is None else update_sample_only_in_training)
    updates = training or not only_in_training
    delayed = recent if delay_sample_update is None else delay_sample_update
    share = use_sample if training or force_sample else 1.0

    dim, name = features_of(x), layer.name.rpartition("/")[2]
    others = x.remaining_dims(dim)
    prefix = "batch_norm/" + (f"{name}_{name}_output_", "", "v2_")[version]
    shape = None if version == 2 else [dim.width if axis == dim else 1 for axis in x.dims]
    running = {
        key: layer.parameter(prefix + key, [dim], initial, shape=shape, auxiliary=True)
        for key, initial in (("mean", 0.0), ("variance", 1.0))
    }
    masked = masked_time is not False or not layer.leaks(*others)
    used = dict(running)
    updated: dict[str, sl.Tensor] = {}
    if updates or share != 1:
        alone = layer.mask_padding and not training
        over = [axis for axis in others if axis not in batch_of(x)] if alone else others
        for key, current in zip(running, _moments(x, over, masked=masked), strict=True):
            sample = sl.stop_gradient(current)
            if key == "variance" and fused:
                count = sl.num_elements_of_shape(over, use_mask=masked, device=x.device)
                sample = sample * count / sl.maximum(count - 1, 1)
            sample = running[key] + momentum * (sample - running[key])
            stored = sample if updates and not delayed else running[key]
            used[key] = stored if share == 1 else sl.lerp(current, stored, share) if share else current
            if updates and not alone:
                updated[key] = sample
    factor = sl.rsqrt(used["variance"] + epsilon)
    factor = factor * layer.parameter(prefix + "gamma", [dim], gamma_init, shape=shape) if use_std else factor
    y = (x - used["mean"]) * factor
    for key, sample in updated.items():
        layer.assign(prefix + key, sample)
    return y + layer.parameter(prefix + "beta", [dim], beta_init, shape=shape) if use_shift else y
