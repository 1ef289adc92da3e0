"""The Conformer encoder."""

import inspect
from collections.abc import Callable, MutableMapping
from typing import Any

from seqloom.models.encoder.subsampling import ConformerConvSubsample, InputStage
from seqloom.models.feed_forward import FeedForward, build_ff
from seqloom.models.parts import (
    DEFAULT_MODEL_DIM,
    Block,
    make_layers,
    make_norm,
    make_pos_enc,
    self_att_options,
)
from seqloom.nn.building import as_dim, build_part
from seqloom.nn.containers import Sequential
from seqloom.nn.conv import Conv1d
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.nn.norms import BatchNorm, LayerNorm
from seqloom.nn.relative_attention import RelPosSelfAttention
from seqloom.ops.functions import gating, silu
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Tensor, cast
from seqloom.tensor.defaults import set_default_device_ctx
from seqloom.util import NotSpecified

__all__ = [
    "ConformerConvBlock",
    "ConformerConvSubsample",
    "ConformerEncoder",
    "ConformerEncoderLayer",
    "ConformerPositionwiseFeedForward",
    "conv_norm_use_mask_default",
    "make_ff",
    "make_norm",
]


class ConformerPositionwiseFeedForward(FeedForward):
    """``FeedForward`` with swish."""

    def __init__(
        self, out_dim: Dim, *, ff_dim: Any = NotSpecified, dropout: float = 0.1, activation: Any = silu, **kwargs: Any
    ) -> None:
        super().__init__(out_dim, ff_dim=ff_dim, dropout=dropout, activation=activation, **kwargs)


def make_ff(*, out_dim: Dim, ff: Any, ff_dim: Any, ff_activation: Any, dropout: float) -> Any:
    """A Conformer layer's feed-forward block, from a class, a module or a dict."""
    return build_ff(ff, ConformerPositionwiseFeedForward, out_dim, ff_dim, ff_activation, dropout)


def conv_norm_use_mask_default() -> bool:
    """Whether the batch norm of the convolution block ignores the padding."""
    return get_switches().conformer_norm_masking


class ConformerConvBlock(Module):
    """A gated projection, a depthwise convolution, the norm, swish and another projection."""

    def __init__(self, out_dim: Dim, *, kernel_size: int, norm: Any) -> None:
        self.out_dim = out_dim
        self.positionwise_conv1 = Linear(out_dim, 2 * out_dim)
        self.depthwise_conv = Conv1d(out_dim, out_dim, kernel_size, groups=out_dim.dimension, padding="same")
        self.positionwise_conv2 = Linear(out_dim, out_dim)
        self.norm = norm
        self._norm_takes_dim = "spatial_dim" in inspect.signature(norm).parameters

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        x, _ = gating(self.positionwise_conv1(inp))
        x, _ = self.depthwise_conv(x, in_spatial_dim=spatial_dim)
        x = self.norm(x, spatial_dim=spatial_dim) if self._norm_takes_dim else self.norm(x)
        return self.positionwise_conv2(silu(x))


class MacaronLayer(Block):
    """Half a feed-forward step, what a subclass does along time, another half step and a norm."""

    final_layer_norm: Any

    def __init__(self, out_dim: Dim, ff: Any, ff_dim: Any, ff_activation: Any, dropout: float, norm: Any) -> None:
        super().__init__(out_dim, dropout)
        self.ffn1 = make_ff(out_dim=out_dim, ff=ff, ff_dim=ff_dim, ff_activation=ff_activation, dropout=dropout)
        self.ffn1_layer_norm = make_norm(norm, out_dim)
        self.ffn2 = make_ff(out_dim=out_dim, ff=ff, ff_dim=ff_dim, ff_activation=ff_activation, dropout=dropout)
        self.ffn2_layer_norm = make_norm(norm, out_dim)

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        x = 0.5 * self._drop(self.ffn1(self.ffn1_layer_norm(inp))) + inp
        x = self._mix_frames(x, spatial_dim)
        x = 0.5 * self._drop(self.ffn2(self.ffn2_layer_norm(x))) + x
        normalized: Tensor = self.final_layer_norm(x)
        return normalized

    def _mix_frames(self, x: Tensor, spatial_dim: Dim) -> Tensor:
        raise NotImplementedError

    def _add_self_att(self, self_att: Any, options: dict[str, Any], norm: Any) -> None:
        self.self_att = build_part(RelPosSelfAttention if self_att in (None, NotSpecified) else self_att, **options)
        self.self_att_layer_norm = make_norm(norm, self.out_dim)

    def _attended(self, x: Tensor, spatial_dim: Dim) -> Tensor:
        attended = self.self_att(self.self_att_layer_norm(x), axis=spatial_dim)
        return self._drop(attended[0] if isinstance(attended, tuple) else attended)  # A causal one adds its state.


class ConformerEncoderLayer(MacaronLayer):
    """Between the half feed-forward steps come self-attention and then a convolution block."""

    def __init__(
        self,
        out_dim: Dim = DEFAULT_MODEL_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: int = 32,
        conv_norm: Any = NotSpecified,
        conv_norm_opts: dict[str, Any] | None = None,
        num_heads: int | Dim = 4,
        self_att: Any = None,
        self_att_opts: dict[str, Any] | None = None,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
    ) -> None:
        super().__init__(out_dim, ff, ff_dim, ff_activation, dropout, norm)
        conv_norm_opts = dict(conv_norm_opts or {})
        if conv_norm is NotSpecified or conv_norm is BatchNorm:
            conv_norm, conv_norm_opts = BatchNorm, {"use_mask": conv_norm_use_mask_default(), **conv_norm_opts}
        conv_norm = build_part(conv_norm, out_dim, **conv_norm_opts)
        self.conv_block = ConformerConvBlock(out_dim, kernel_size=conv_kernel_size, norm=conv_norm)
        self.conv_layer_norm = make_norm(norm, out_dim)
        self._add_self_att(self_att, self_att_options(out_dim, num_heads, att_dropout) | (self_att_opts or {}), norm)
        self.final_layer_norm = make_norm(norm, out_dim)

    def _mix_frames(self, x: Tensor, spatial_dim: Dim) -> Tensor:
        x = self._attended(x, spatial_dim) + x
        return self._drop(self.conv_block(self.conv_layer_norm(x), spatial_dim=spatial_dim)) + x


class ConformerEncoder(InputStage):
    """``input_layer``, a projection to ``out_dim`` unless that is its dim already, and the layers."""

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim | int = DEFAULT_MODEL_DIM,
        *,
        num_layers: int,
        input_layer: Any,
        input_embedding_scale: float | None = None,
        pos_enc: Any = None,
        input_dropout: float = 0.1,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: Any = NotSpecified,
        conv_norm: Any = NotSpecified,
        num_heads: int | Dim = 4,
        att_dropout: float = 0.1,
        encoder_layer: Any = None,
        encoder_layer_opts: dict[str, Any] | None = None,
        sequential: Callable[..., Any] = Sequential,
    ) -> None:
        out_dim = as_dim(out_dim, "model")
        if input_embedding_scale is None:
            input_embedding_scale = 1.0 if pos_enc is None else out_dim.width**0.5
        super().__init__(in_dim, out_dim, input_layer, input_embedding_scale, input_dropout, dropout)
        self.pos_enc = make_pos_enc(pos_enc, out_dim)
        options = {"out_dim": out_dim, "ff_dim": ff_dim, "ff_activation": ff_activation, "dropout": dropout}
        options |= {"conv_kernel_size": conv_kernel_size, "conv_norm": conv_norm}
        options |= {"num_heads": num_heads, "att_dropout": att_dropout, **(encoder_layer_opts or {})}
        self.layers = make_layers(encoder_layer or ConformerEncoderLayer, num_layers, sequential, options)

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, collected_outputs: MutableMapping[str, Tensor] | None = None
    ) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., time, out_dim]``, and return that time dim.

        An input without ``in_dim`` is taken as the output of ``input_layer``.
        """
        x, time = self._embed(source, in_spatial_dim)
        if self.pos_enc is not None:
            with set_default_device_ctx(x.device):
                x = x + cast(self.pos_enc(spatial_dim=time), x.dtype)
        x = self._drop(x, rate=self.input_dropout)
        return self.layers(x, spatial_dim=time, collected_outputs=collected_outputs), time
