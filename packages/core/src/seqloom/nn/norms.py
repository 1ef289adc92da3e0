"""Normalisation layers."""

import math
from collections.abc import Sequence

from seqloom.nn.arguments import as_dim, require_dims, require_divisible, require_input
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.arithmetic import maximum, where
from seqloom.ops.functions import is_finite
from seqloom.ops.layers.normalization import batch_norm, feature_norm, standardize
from seqloom.ops.reduce import moments, reduce_mean
from seqloom.ops.reshaping import merge_dims, split_dims
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Tensor, as_dims, cast, count_elements


class _FeatureNorm(Module):
    _centred: bool

    def __init__(self, in_dim: Dim | Sequence[Dim], eps: float, with_bias: bool) -> None:
        self.in_dim, self.eps = in_dim, eps
        self.scale = Parameter(as_dims(in_dim), initial=1.0)
        self.bias = Parameter(as_dims(in_dim), initial=0.0) if with_bias else None

    def __call__(self, x: Tensor) -> Tensor:
        """Normalise ``in_dim`` at each position. The dims stay."""
        require_input(x)
        return feature_norm(x, as_dims(self.in_dim), self.scale, self.bias, self.eps, centred=self._centred)


class LayerNorm(_FeatureNorm):
    """``(x - mean) / sqrt(variance + eps) * scale + bias``, with the statistics of each position's features."""

    _centred = True

    def __init__(self, in_dim: Dim | Sequence[Dim], *, eps: float = 1e-6, with_bias: bool = True) -> None:
        super().__init__(in_dim, eps, with_bias)


class RMSNorm(_FeatureNorm):
    """``x / sqrt(mean(x ** 2) + eps) * scale``, over each position's features."""

    _centred = False

    def __init__(self, in_dim: Dim | Sequence[Dim], *, eps: float = 1e-6, with_bias: bool = False) -> None:
        super().__init__(in_dim, eps, with_bias)


class _GroupNorm(Module):
    def __init__(self, in_dim: Dim, *, num_groups: int | Dim, eps: float = 1e-6) -> None:
        require_dims(in_dim=in_dim)
        self.in_dim, self.num_groups, self.eps = in_dim, as_dim(num_groups, "groups"), eps
        require_divisible(in_dim, self.num_groups.width, "groups")
        self.in_group_dim = in_dim.div_left(self.num_groups)
        self.scale, self.bias = Parameter([in_dim], initial=1.0), Parameter([in_dim], initial=0.0)

    def _normalize(self, x: Tensor, *spatial_dims: Dim) -> Tensor:
        require_input(x, self.in_dim, *spatial_dims)
        groups = (self.num_groups, self.in_group_dim)
        grouped = split_dims(x, axis=self.in_dim, dims=groups)
        grouped = standardize(grouped, *moments(grouped, [*spatial_dims, self.in_group_dim]), None, None, self.eps)
        result = merge_dims(grouped, dims=groups, out_dim=self.in_dim)[0] * self.scale + self.bias
        return cast(result, x.dtype) if get_switches().module_output_keeps_dtype else result


class GroupNorm(_GroupNorm):
    """Like ``LayerNorm``, with statistics for each group of neighbouring features."""

    def __call__(self, x: Tensor) -> Tensor:
        """Normalise each group at each position. The dims stay."""
        return self._normalize(x)


class GroupNormSpatial(_GroupNorm):
    """Like ``GroupNorm``, with statistics over each sequence's real frames too."""

    def __call__(self, x: Tensor, *, spatial_dim: Dim | Sequence[Dim]) -> Tensor:
        """Normalise each group over ``spatial_dim``. The dims stay."""
        return self._normalize(x, *as_dims(spatial_dim))


class Normalize(Module):
    """Standardises over any dims, then scales and shifts by parameters with ``param_dims``."""

    def __init__(
        self, *, param_dims: Dim | Sequence[Dim], epsilon: float = 1e-6, scale: bool = True, bias: bool = True
    ) -> None:
        self.epsilon, self._param_dims = epsilon, as_dims(param_dims) if scale or bias else ()
        self.scale = Parameter(self._param_dims, initial=1.0) if scale else None
        self.bias = Parameter(self._param_dims, initial=0.0) if bias else None

    def __call__(self, a: Tensor, *, axis: Dim | Sequence[Dim]) -> Tensor:
        """Normalise over the real part of ``axis``. The dims stay."""
        require_input(a, *self._param_dims)
        return standardize(a, *moments(a, axis), self.scale, self.bias, self.epsilon)


class RunningMean(Module):
    """Follows the mean of each feature, such as a label prior. A probability distribution starts uniform, not at 0."""

    def __init__(
        self,
        in_dim: Dim | Sequence[Dim],
        *,
        alpha: float,
        dtype: str | None = None,
        is_prob_distribution: bool | None = None,
        update_only_in_train: bool = True,
    ) -> None:
        self.in_dim, self.shape, self.alpha = in_dim, as_dims(in_dim), alpha
        self.is_prob_distribution, self.update_only_in_train = is_prob_distribution, update_only_in_train
        initial = 1 / math.prod(dim.width for dim in self.shape) if is_prob_distribution else 0.0
        self.mean = Parameter(self.shape, dtype, auxiliary=True, initial=initial)

    def __call__(self, x: Tensor) -> Tensor:
        """Move ``mean`` the share ``alpha`` of the way to the mean of the real frames of ``x``, and return it."""
        require_input(x, *self.shape)
        if not self.update_only_in_train or get_run_ctx().is_train_flag_enabled(func=RunningMean.__call__):
            others = x.remaining_dims(self.shape)
            _follow(self.mean, reduce_mean(x, axis=others), self.alpha, _has_frames(x, others))
        return self.mean


def _has_frames(x: Tensor, dims: Sequence[Dim]) -> bool | Tensor:
    return count_elements(dims, backend=x.backend, device=x.device) > 0


def _follow(running: Parameter, value: Tensor, rate: float, usable: bool | Tensor) -> None:
    running.assign_add(where(usable, (value - running) * rate, 0.0))


class BatchNorm(Module):
    """Standardises each feature: in training over the batch's real frames, and otherwise by running statistics.

    With ``use_mask=False`` the padding counts too. The running variance is the unbiased one in that case, and for input
    with no dim whose size differs by sequence; otherwise it is the biased one. ``distributed`` statistics cover the
    batches of all processes, and their running variance is always the biased one.
    """

    def __init__(
        self,
        in_dim: Dim,
        *,
        affine: bool = True,
        momentum: float = 0.1,
        eps: float = 1e-3,
        track_running_stats: bool = True,
        use_mask: bool | None = None,
        distributed: bool | None = None,
    ) -> None:
        require_dims(in_dim=in_dim)
        self.distributed = get_switches().batch_norm_distributed if distributed is None else distributed
        self.in_dim, self.affine, self.momentum, self.eps = in_dim, affine, momentum, eps
        self.track_running_stats, self.use_mask = track_running_stats, use_mask
        self.running_mean = Parameter([in_dim], auxiliary=True, initial=0.0) if track_running_stats else None
        self.running_variance = Parameter([in_dim], auxiliary=True, initial=1.0) if track_running_stats else None
        self.gamma = Parameter([in_dim], initial=1.0) if affine else None
        self.beta = Parameter([in_dim], initial=0.0) if affine else None

    def __call__(self, source: Tensor) -> Tensor:
        """Normalise ``in_dim`` over all other dims. The dims stay."""
        require_input(source, self.in_dim)
        running_mean, running_variance = self.running_mean, self.running_variance
        if running_mean is None or running_variance is None:
            return self._by_batch(source)[0]
        if not get_run_ctx().is_train_flag_enabled(func=BatchNorm.__call__):
            return standardize(source, running_mean, running_variance, self.gamma, self.beta, self.eps)
        result, mean, variance = self._by_batch(source)
        usable = is_finite(mean)
        has_frames = self.distributed or _has_frames(source, source.remaining_dims(self.in_dim))
        if has_frames is not True:  # A masked mean of nothing is 0, which is finite.
            usable = usable & has_frames
        _follow(running_mean, mean, self.momentum, usable)
        _follow(running_variance, variance, self.momentum, usable)
        return result

    def _by_batch(self, source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The result, and the mean and variance for the running statistics."""
        others = source.remaining_dims(self.in_dim)
        masked = self.use_mask is not False and bool(source.layout.ragged())
        if self.distributed:
            mean, variance = moments(source, others, use_mask=masked, distributed=True)
            return standardize(source, mean, variance, self.gamma, self.beta, self.eps), mean, variance
        result, mean, variance = batch_norm(source, self.in_dim, self.gamma, self.beta, self.eps, use_mask=masked)
        if not (masked and any(dim.size_dims for dim in others)):  # Filler in the batch dim must not change the choice.
            count = count_elements(others, backend=source.backend, device=source.device, use_mask=masked)
            variance = variance * (count / (max(count - 1, 1) if isinstance(count, int) else maximum(count - 1, 1)))
        return result, mean, variance
