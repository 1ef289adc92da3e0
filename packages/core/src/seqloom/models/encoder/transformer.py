"""The Transformer encoder, with the norm before each block."""

from collections.abc import Callable, MutableMapping
from typing import Any

from seqloom.models.embedded import EmbeddedInput, layer_arguments
from seqloom.models.feed_forward import FeedForward, build_ff
from seqloom.models.parts import DEFAULT_MODEL_DIM, Block, attend_to_itself, make_layers, make_norm, self_att_options
from seqloom.nn.arguments import as_dim, require_input
from seqloom.nn.attention import SelfAttention
from seqloom.nn.building import build_part
from seqloom.nn.containers import Sequential
from seqloom.nn.linear import Embedding
from seqloom.nn.norms import LayerNorm
from seqloom.ops.positions import sinusoidal_positional_encoding
from seqloom.tensor import Dim, Tensor
from seqloom.util import NotSpecified

__all__ = ["TransformerEncoder", "TransformerEncoderLayer"]


class TransformerEncoderLayer(Block):
    """Self-attention, then a feed-forward block, each after a norm and added to its input.

    The default parts are ``SelfAttention`` as ``self_att`` and ``FeedForward`` as ``ff``.
    """

    def __init__(
        self,
        out_dim: Dim = DEFAULT_MODEL_DIM,
        *,
        ff: Any = NotSpecified,
        dropout: float = 0.1,
        num_heads: int | Dim = 8,
        self_att: Any = None,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
    ) -> None:
        super().__init__(out_dim, dropout)
        self.ff = build_ff(ff, FeedForward, out_dim, NotSpecified, NotSpecified, dropout)
        self.ff_layer_norm = make_norm(norm, out_dim)
        self.self_att = build_part(self_att or SelfAttention, **self_att_options(out_dim, num_heads, att_dropout))
        self.self_att_layer_norm = make_norm(norm, out_dim)

    def __call__(self, x: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        x = self._drop(attend_to_itself(self.self_att, self.self_att_layer_norm(x), spatial_dim)) + x
        return self._drop(self.ff(self.ff_layer_norm(x))) + x


class TransformerEncoder(EmbeddedInput):
    """Embeds labels and encodes them. With ``input_embedding=None`` it takes vectors, and does not scale them.

    Embeddings are scaled by the root of ``model_dim``, get ``pos_enc`` added, and are projected to ``model_dim`` if
    they have an ``embed_dim``. ``input_dropout`` defaults to ``dropout``. ``layer``, by default
    ``TransformerEncoderLayer``, is built with the model's options and with ``layer_opts``.
    """

    def __init__(
        self,
        vocab_dim: Dim,
        model_dim: Dim | int = DEFAULT_MODEL_DIM,
        *,
        num_layers: int,
        ff: Any = NotSpecified,
        pos_enc: Any = sinusoidal_positional_encoding,
        dropout: float = 0.1,
        num_heads: int | Dim = 8,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
        layer: Any = None,
        layer_opts: dict[str, Any] | None = None,
        embed_dim: Dim | int | None = None,
        input_embedding: Any = Embedding,
        input_embedding_scale: float | None = None,
        input_dropout: float | None = None,
        sequential: Callable[..., Any] = Sequential,
        **compat_kwargs: Any,
    ) -> None:
        model_dim = as_dim(model_dim, "model")
        scale = model_dim.width**0.5 if input_embedding_scale is None else input_embedding_scale
        scale = 1.0 if input_embedding is None else scale
        input_dropout = dropout if input_dropout is None else input_dropout
        super().__init__(vocab_dim, model_dim, embed_dim, input_embedding, pos_enc, scale, input_dropout)
        self.out_dim = model_dim
        layer, layer_opts = layer_arguments(layer, layer_opts, compat_kwargs, "encoder")
        options = {"out_dim": model_dim, "ff": ff, "dropout": dropout, "num_heads": num_heads}
        options |= {"att_dropout": att_dropout, "norm": norm}
        self.layers = make_layers(layer or TransformerEncoderLayer, layer_opts, num_layers, sequential, **options)
        self.final_layer_norm = make_norm(norm, model_dim)

    def __call__(
        self, source: Tensor, *, spatial_dim: Dim, collected_outputs: MutableMapping[str, Tensor] | None = None
    ) -> Tensor:
        """Map labels ``{..., spatial_dim}`` to ``[..., spatial_dim, model_dim]``."""
        require_input(source, spatial_dim)
        x = self._embed(source, spatial_dim=spatial_dim)
        encoded: Tensor = self.final_layer_norm(
            self.layers(x, spatial_dim=spatial_dim, collected_outputs=collected_outputs)
        )
        return encoded
