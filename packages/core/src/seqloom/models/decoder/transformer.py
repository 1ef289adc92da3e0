"""The Transformer decoder, with the norm before each block. Without an encoder it is a language model."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

from seqloom.errors import ArgumentError, DimError
from seqloom.models.embedded import EmbeddedInput, layer_arguments
from seqloom.models.feed_forward import FeedForward, FeedForwardGated, build_ff
from seqloom.models.parts import DEFAULT_MODEL_DIM, Block, make_layers, make_norm, self_att_options
from seqloom.nn.arguments import as_dim, require_input
from seqloom.nn.attention import CausalSelfAttention, CrossAttention, require_prepared
from seqloom.nn.building import build_part
from seqloom.nn.containers import Sequential
from seqloom.nn.linear import Embedding, Linear
from seqloom.nn.norms import LayerNorm
from seqloom.nn.state import State
from seqloom.ops.creation import zeros
from seqloom.ops.indexing import gather
from seqloom.ops.positions import sinusoidal_positional_encoding
from seqloom.ops.support import sizes_like
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Tensor, single_step_dim
from seqloom.util import NotSpecified

__all__ = ["FeedForward", "FeedForwardGated", "TransformerDecoder", "TransformerDecoderLayer", "make_norm"]


def _initial_state(part: Any, batch_dims: Sequence[Dim], capacity: int | None) -> Any:
    """A user's own part need not know of ``capacity``, unless one is asked for."""
    return part.default_initial_state(batch_dims=batch_dims, **({} if capacity is None else {"capacity": capacity}))


class TransformerDecoderLayer(Block):
    """Causal self-attention, attention to the encoder if there is one, then a feed-forward block.

    Each comes after a norm, and is added to its input. The default parts are ``CausalSelfAttention`` as ``self_att``,
    ``CrossAttention`` as ``cross_att`` and ``FeedForward`` as ``ff``. ``self_att_opts`` go to the first.
    """

    def __init__(
        self,
        encoder_dim: Dim | None,
        out_dim: Dim = DEFAULT_MODEL_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        num_heads: int | Dim = 8,
        self_att: Any = None,
        self_att_opts: dict[str, Any] | None = None,
        att_dropout: float = 0.1,
        cross_att: Any = None,
        norm: Any = LayerNorm,
    ) -> None:
        super().__init__(out_dim, dropout)
        self.encoder_dim = encoder_dim
        self.ff = build_ff(ff, FeedForward, out_dim, ff_dim, ff_activation, dropout)
        self.ff_layer_norm = make_norm(norm, out_dim)
        options = self_att_options(out_dim, num_heads, att_dropout)
        self.self_att = build_part(self_att or CausalSelfAttention, **options | (self_att_opts or {}))
        self.self_att_layer_norm = make_norm(norm, out_dim)
        self.cross_att: Any = None
        self.cross_att_layer_norm: Any = None
        if encoder_dim is not None:
            options["query_in_dim"] = options.pop("in_dim")
            self.cross_att = build_part(cross_att or CrossAttention, encoder_dim=encoder_dim, **options)
            self.cross_att_layer_norm = make_norm(norm, out_dim)

    def default_initial_state(self, *, batch_dims: Sequence[Dim], capacity: int | None = None) -> State:
        """The state before the first label. See ``CausalSelfAttention`` for ``capacity``."""
        return State(self_att=_initial_state(self.self_att, batch_dims, capacity))

    def transform_encoder(self, encoder: Tensor, *, axis: Dim) -> State:
        """What this layer needs of the encoder's output."""
        if self.cross_att is None:
            raise ArgumentError("this decoder was built with encoder_dim=None, so it takes no encoder output.")
        return State(cross_att=self.cross_att.transform_encoder(encoder, axis=axis))

    def __call__(
        self, x: Tensor, *, spatial_dim: Dim, state: State | None, encoder: State | None = None
    ) -> tuple[Tensor, State]:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims, and give the new state. None is the initial one."""
        if state is None:
            state = self.default_initial_state(batch_dims=[d for d in x.dims if d not in (spatial_dim, self.out_dim)])
        attended, self_att = self.self_att(self.self_att_layer_norm(x), axis=spatial_dim, state=state["self_att"])
        x = self._drop(attended) + x
        if self.cross_att is not None:
            if encoder is None:
                raise ArgumentError("this decoder needs encoder=decoder.transform_encoder(output, axis=...).")
            x = self._drop(self.cross_att(self.cross_att_layer_norm(x), encoder["cross_att"])) + x
        return self._drop(self.ff(self.ff_layer_norm(x))) + x, State(self_att=self_att)


class TransformerDecoder(EmbeddedInput):
    """Gives the logits of the next label after each label. It does not shift its input.

    With ``encoder_dim=None`` it is a language model. The options are those of ``TransformerEncoder``, and ``layer``
    defaults to ``TransformerDecoderLayer``. With ``input_embedding=False`` it takes vectors in place of labels.

    ``share_embedding`` makes ``logits.weight`` the embedding itself, which is stored as ``[vocab_dim, model_dim]``.
    That is the default, unless ``embed_dim`` differs from ``model_dim``.
    """

    def __init__(
        self,
        encoder_dim: Dim | None,
        vocab_dim: Dim,
        model_dim: Dim | int = DEFAULT_MODEL_DIM,
        *,
        num_layers: int,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        pos_enc: Any = sinusoidal_positional_encoding,
        dropout: float = 0.1,
        num_heads: int | Dim = 8,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
        layer: Any = None,
        layer_opts: dict[str, Any] | None = None,
        embed_dim: Dim | int | None = None,
        share_embedding: bool | None = None,
        input_embedding: bool = True,
        input_embedding_scale: float | None = None,
        input_dropout: float | None = None,
        logits_with_bias: bool = False,
        sequential: Callable[..., Any] = Sequential,
        **compat_kwargs: Any,
    ) -> None:
        model_dim, tied = as_dim(model_dim, "model"), get_switches().decoder_ties_embedding
        if input_embedding_scale is None:
            input_embedding_scale = model_dim.width**0.5 if tied or not input_embedding else 1.0
        if input_dropout is None:
            input_dropout = dropout if tied else 0.0
        embedding = Embedding if input_embedding else None
        super().__init__(vocab_dim, model_dim, embed_dim, embedding, pos_enc, input_embedding_scale, input_dropout)
        self.encoder_dim = encoder_dim
        layer, layer_opts = layer_arguments(layer, layer_opts, compat_kwargs, "decoder")
        options = {"encoder_dim": encoder_dim, "out_dim": model_dim, "ff": ff, "ff_dim": ff_dim, "dropout": dropout}
        options |= {"ff_activation": ff_activation, "num_heads": num_heads, "att_dropout": att_dropout, "norm": norm}
        self.layers = make_layers(layer or TransformerDecoderLayer, layer_opts, num_layers, sequential, **options)
        self.final_layer_norm = make_norm(norm, model_dim)
        self.logits = Linear(model_dim, vocab_dim, with_bias=logits_with_bias)
        shareable = self.input_embedding is not None and self.embed_dim in (None, model_dim)
        if share_embedding and not shareable:
            raise ArgumentError("share_embedding needs an input embedding with the model's own dim.")
        if self.input_embedding is not None and (tied and shareable if share_embedding is None else share_embedding):
            if vocab_dim == model_dim:  # The logits could not tell which axis of the embedding is which.
                raise DimError(
                    f"a shared embedding needs two different dims, but vocab_dim and model_dim are both {model_dim}. "
                    "Give the model a Dim of its own, or pass share_embedding=False."
                )
            self.logits.weight = self.input_embedding.weight

    def default_initial_state(self, *, batch_dims: Sequence[Dim], capacity: int | None = None) -> State:
        """The state before the first label: that of each layer by its key, and the position ``pos``."""
        state = State({key: _initial_state(layer, batch_dims, capacity) for key, layer in self.layers.items()})
        state.pos = zeros((), dtype="int32", like=self.logits.weight)
        return state

    def transform_encoder(self, encoder: Tensor, *, axis: Dim) -> State:
        """Prepare ``{..., axis, encoder_dim}`` for all layers. Do this once, and not in each step of a search."""
        return State({key: layer.transform_encoder(encoder, axis=axis) for key, layer in self.layers.items()})

    def __call__(
        self,
        source: Tensor,
        *,
        spatial_dim: Dim,
        state: State | None,
        encoder: State | None = None,
        collected_outputs: MutableMapping[str, Tensor] | None = None,
        output_only_last_frame: bool = False,
    ) -> tuple[Tensor, State]:
        """Map labels ``{..., spatial_dim}`` to logits ``[..., spatial_dim, vocab_dim]``, and give the new state.

        ``state=None`` starts before the first label. ``encoder`` comes from ``transform_encoder``. With
        ``single_step_dim`` the labels are one position and have no such dim, nor do the logits then, or with
        ``output_only_last_frame``. ``collected_outputs`` gets each layer's output under its key.
        """
        require_input(source, spatial_dim)
        if encoder is not None:
            require_prepared(encoder)
        if state is None:
            own = (spatial_dim, self.embed_dim or self.model_dim)
            state = self.default_initial_state(batch_dims=[dim for dim in source.dims if dim not in own])
        stepping = spatial_dim == single_step_dim
        x, new_state = self._embed(source, spatial_dim=spatial_dim, offset=state.pos), State()
        for key, layer in self.layers.items():
            prepared = None if encoder is None else encoder[key]
            x, new_state[key] = layer(x, spatial_dim=spatial_dim, state=state[key], encoder=prepared)
            if collected_outputs is not None:
                collected_outputs[key] = x
        new_state.pos = state.pos + (1 if stepping else sizes_like(spatial_dim, x))
        if output_only_last_frame and not stepping:
            x = gather(x, indices=-1, axis=spatial_dim)
        return self.logits(self.final_layer_norm(x)), new_state
