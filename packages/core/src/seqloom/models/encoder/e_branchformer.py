"""The E-Branchformer layer, which can be the ``encoder_layer`` of a Conformer encoder."""

from typing import Any

from seqloom.models.encoder.conformer import MacaronLayer
from seqloom.models.feed_forward import hidden_dim
from seqloom.models.parts import DEFAULT_MODEL_DIM, Block, make_norm, self_att_options, specified
from seqloom.nn.building import build_function, build_part
from seqloom.nn.conv import Conv1d
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.nn.norms import LayerNorm
from seqloom.ops.functions import gelu, identity
from seqloom.ops.joining import concat
from seqloom.ops.slicing import split
from seqloom.tensor import Dim, Tensor
from seqloom.util import NotSpecified

__all__ = ["EBranchformerLayer", "FeedForwardConvGated", "Merge"]


class FeedForwardConvGated(Block):
    """One half of the hidden layer gates the other, after the norm and a depthwise convolution.

    ``ff_dim``, the size of each half, defaults to three times ``out_dim``.
    """

    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        kernel_size: int = 31,
        dropout: float = 0.1,
        activation: Any = gelu,
        gate_activation: Any = identity,
        with_bias: bool = True,
        norm: Any = LayerNorm,
    ) -> None:
        super().__init__(out_dim, dropout)
        self.ff_dim = ff_dim = hidden_dim(ff_dim, default=out_dim * 3)
        self.activation, self.gate_activation = build_function(activation), build_function(gate_activation)
        self.linear_ff = Linear(out_dim, 2 * ff_dim, with_bias=with_bias)
        self.norm = make_norm(norm, ff_dim)
        self.conv = Conv1d(ff_dim, ff_dim, kernel_size, groups=ff_dim.dimension, padding="same", with_bias=with_bias)
        self.linear_out = Linear(ff_dim, out_dim, with_bias=with_bias)

    def __call__(self, x: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        hidden = self.activation(self.linear_ff(x))
        gates, values = split(hidden, axis=self.linear_ff.out_dim, out_dims=[self.ff_dim, self.ff_dim])
        gates, _ = self.conv(self.norm(gates), in_spatial_dim=spatial_dim)
        return self.linear_out(self._drop(values * self.gate_activation(gates), self.ff_dim))


class Merge(Module):
    """Joins two branches, adds a depthwise convolution of that, and projects the sum to ``out_dim``."""

    def __init__(self, *, in_dim1: Dim, in_dim2: Dim, out_dim: Dim, merge_conv_kernel: int = 3) -> None:
        self.in_dim1, self.in_dim2, self.out_dim = in_dim1, in_dim2, out_dim
        self.concat_in_dim = joined = in_dim1 + in_dim2
        self.depthwise_conv_fusion = Conv1d(joined, joined, merge_conv_kernel, groups=joined.dimension, padding="same")
        self.merge_proj = Linear(joined, out_dim)

    def __call__(self, x1: Tensor, x2: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, in_dim1}`` and ``{..., spatial_dim, in_dim2}`` to ``[..., out_dim]``."""
        joined, _ = concat((x1, self.in_dim1), (x2, self.in_dim2))
        return self.merge_proj(joined + self.depthwise_conv_fusion(joined, in_spatial_dim=spatial_dim)[0])


class EBranchformerLayer(MacaronLayer):
    """Between the half feed-forward steps, self-attention and a ``FeedForwardConvGated`` run side by side.

    It can be the ``encoder_layer`` of a Conformer encoder. ``cgmlp`` replaces the second branch, and the other options
    are those of ``ConformerEncoderLayer``.
    """

    def __init__(
        self,
        out_dim: Dim = DEFAULT_MODEL_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        num_heads: int | Dim = 4,
        self_att: Any = NotSpecified,
        att_dropout: float = 0.1,
        cgmlp: Any = NotSpecified,
        cgmlp_ff_dim: Any = NotSpecified,
        cgmlp_conv_kernel: int = 31,
        merge_conv_kernel: int = 3,
        norm: Any = LayerNorm,
    ) -> None:
        super().__init__(out_dim, ff, ff_dim, ff_activation, dropout, norm)
        self._add_self_att(self_att, self_att_options(out_dim, num_heads, att_dropout), norm)
        options = specified(ff_dim=cgmlp_ff_dim, kernel_size=cgmlp_conv_kernel, dropout=dropout)
        self.cgmlp = build_part(FeedForwardConvGated if cgmlp is NotSpecified else cgmlp, out_dim=out_dim, **options)
        self.cgmlp_layer_norm = make_norm(norm, out_dim)
        self.merge = Merge(in_dim1=out_dim, in_dim2=out_dim, out_dim=out_dim, merge_conv_kernel=merge_conv_kernel)
        self.final_layer_norm = make_norm(norm, out_dim)

    def _mix_frames(self, x: Tensor, spatial_dim: Dim) -> Tensor:
        attended = self._attended(x, spatial_dim)
        local = self._drop(self.cgmlp(self.cgmlp_layer_norm(x), spatial_dim=spatial_dim))
        return self._drop(self.merge(attended, local, spatial_dim=spatial_dim)) + x
