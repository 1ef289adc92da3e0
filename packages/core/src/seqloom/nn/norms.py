"""Normalisation layers."""

from collections.abc import Sequence

from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.arithmetic import maximum, where
from seqloom.ops.functions import is_finite
from seqloom.ops.normalization import batch_norm, feature_norm, standardize
from seqloom.run_ctx import get_run_ctx
from seqloom.tensor import Dim, Tensor, as_dims, count_elements


class _FeatureNorm(Module):
    _centred: bool

    def __init__(self, in_dim: Dim | Sequence[Dim], eps: float, with_bias: bool) -> None:
        self.in_dim, self.eps = in_dim, eps
        self.scale = Parameter(as_dims(in_dim), initial=1.0)
        self.bias = Parameter(as_dims(in_dim), initial=0.0) if with_bias else None

    def __call__(self, x: Tensor) -> Tensor:
        """Normalise ``in_dim`` at each position. The dims stay."""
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


class BatchNorm(Module):
    """Standardises each feature: in training over the batch's real frames, and otherwise by running statistics.

    With ``use_mask=False`` the padding counts too. The running variance is the unbiased one in that case, and for input
    that cannot have padding; otherwise it is the biased one.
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
    ) -> None:
        self.in_dim, self.affine, self.momentum, self.eps = in_dim, affine, momentum, eps
        self.track_running_stats, self.use_mask = track_running_stats, use_mask
        self.running_mean = Parameter([in_dim], auxiliary=True, initial=0.0) if track_running_stats else None
        self.running_variance = Parameter([in_dim], auxiliary=True, initial=1.0) if track_running_stats else None
        self.gamma = Parameter([in_dim], initial=1.0) if affine else None
        self.beta = Parameter([in_dim], initial=0.0) if affine else None

    def __call__(self, source: Tensor) -> Tensor:
        """Normalise ``in_dim`` over all other dims. The dims stay."""
        others = source.remaining_dims(self.in_dim)
        running_mean, running_variance = self.running_mean, self.running_variance
        tracked = running_mean is not None and running_variance is not None
        if not get_run_ctx().is_train_flag_enabled(func=BatchNorm.__call__) and tracked:
            assert running_mean is not None and running_variance is not None
            return standardize(source, running_mean, running_variance, self.gamma, self.beta, self.eps)
        masked = self.use_mask is not False and bool(source.layout.ragged())
        result, mean, variance = batch_norm(source, self.in_dim, self.gamma, self.beta, self.eps, use_mask=masked)
        if running_mean is not None and running_variance is not None:
            if not masked:
                count = count_elements(others, backend=source.backend, device=source.device, use_mask=False)
                variance = variance * (count / (max(count - 1, 1) if isinstance(count, int) else maximum(count - 1, 1)))
            usable = is_finite(mean)
            for running, batch in ((running_mean, mean), (running_variance, variance)):
                running.assign_add(where(usable, (batch - running) * self.momentum, 0.0))
        return result
