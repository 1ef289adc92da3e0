"""The Conformer encoder."""

import inspect
from collections.abc import Callable, MutableMapping
from typing import Any

from seqloom.models.encoder.subsampling import ConformerConvSubsample, InputStage
from seqloom.models.feed_forward import FeedForward, build_ff
from seqloom.models.parts import (
    DEFAULT_MODEL_DIM,
    Block,
    add_positions,
    attend_to_itself,
    make_layers,
    make_norm,
    make_pos_enc,
    self_att_options,
)
from seqloom.nn.arguments import as_dim, require_dims, require_input
from seqloom.nn.building import build_part
from seqloom.nn.containers import Sequential
from seqloom.nn.conv import Conv1d
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.nn.norms import BatchNorm, LayerNorm
from seqloom.nn.relative_attention import RelPosSelfAttention
from seqloom.ops.functions import gating, silu
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Tensor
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
    """A gated projection, a depthwise convolution, the norm, swish and another projection.

    A module as ``norm`` is not copied. The norm gets ``spatial_dim`` if it has an argument of that name.
    """

    def __init__(self, out_dim: Dim, *, kernel_size: int, norm: Any) -> None:
        require_dims(out_dim=out_dim)
        self.out_dim = out_dim
        self.positionwise_conv1 = Linear(out_dim, 2 * out_dim)
        self.depthwise_conv = Conv1d(out_dim, out_dim, kernel_size, groups=out_dim.dimension, padding="same")
        self.positionwise_conv2 = Linear(out_dim, out_dim)
        self.norm: Any = norm if isinstance(norm, Module) else make_norm(norm, out_dim)
        self._norm_takes_dim = "spatial_dim" in inspect.signature(self.norm).parameters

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
        require_input(inp, spatial_dim)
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
        return self._drop(attend_to_itself(self.self_att, self.self_att_layer_norm(x), spatial_dim))


class ConformerEncoderLayer(MacaronLayer):
    """Between the half feed-forward steps come self-attention and then a convolution block.

    The default parts are ``ConformerPositionwiseFeedForward`` as ``ff``, ``RelPosSelfAttention`` as ``self_att`` and
    ``BatchNorm`` as ``conv_norm``. ``self_att_opts`` and ``conv_norm_opts`` are further arguments for those two.
    """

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
    """``input_layer``, a projection to ``out_dim`` unless that is its dim already, and the layers.

    ``input_layer`` is None, or shortens the sequence as ``ConformerConvSubsample`` does. ``pos_enc`` adds absolute
    positions, and makes ``input_embedding_scale`` default to the root of ``out_dim``. ``encoder_layer``, by default
    ``ConformerEncoderLayer``, is built with the options from ``ff_dim`` on and with ``encoder_layer_opts``.
    """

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
        options |= {"num_heads": num_heads, "att_dropout": att_dropout}
        layer = encoder_layer or ConformerEncoderLayer
        self.layers = make_layers(layer, encoder_layer_opts, num_layers, sequential, **options)

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, collected_outputs: MutableMapping[str, Tensor] | None = None
    ) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., time, out_dim]``, and return that time dim.

        An input that has the ``out_dim`` of ``input_layer`` in place of ``in_dim`` skips that layer.
        """
        x, time = self._embed(source, in_spatial_dim)
        x = self._drop(add_positions(x, self.pos_enc, spatial_dim=time), rate=self.input_dropout)
        return self.layers(x, spatial_dim=time, collected_outputs=collected_outputs), time
