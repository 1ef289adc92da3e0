"""The input side that the Transformer's encoder and decoder share."""

from typing import Any

from seqloom.errors import ArgumentError
from seqloom.models.parts import add_positions, make_pos_enc
from seqloom.nn.arguments import as_dim, require_dims
from seqloom.nn.building import build_part
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.ops.dropout import dropout
from seqloom.tensor import Dim, Tensor


class EmbeddedInput(Module):
    """Embeds labels, scales them and adds their positions. An ``embed_dim`` is then projected to ``model_dim``."""

    def __init__(
        self,
        vocab_dim: Dim,
        model_dim: Dim,
        embed_dim: Dim | int | None,
        input_embedding: Any,
        pos_enc: Any,
        input_embedding_scale: float,
        input_dropout: float,
    ) -> None:
        if input_embedding is not None:
            require_dims(vocab_dim=vocab_dim)
        self.vocab_dim, self.model_dim = vocab_dim, model_dim
        self.embed_dim = None if embed_dim is None else as_dim(embed_dim, "embedding")
        embedded = self.embed_dim or self.model_dim
        self.input_embedding = None if input_embedding is None else build_part(input_embedding, vocab_dim, embedded)
        self.input_embedding_proj = None if embed_dim is None else Linear(embedded, self.model_dim, with_bias=False)
        self.pos_enc = make_pos_enc(pos_enc, embedded)
        self.input_embedding_scale, self.input_dropout = input_embedding_scale, input_dropout

    def _embed(self, source: Tensor, **where: Any) -> Tensor:
        x = source if self.input_embedding is None else self.input_embedding(source)
        x = x if self.input_embedding_scale == 1 else x * self.input_embedding_scale
        x = dropout(add_positions(x, self.pos_enc, **where), self.input_dropout)
        return x if self.input_embedding_proj is None else self.input_embedding_proj(x)


def layer_arguments(layer: Any, layer_opts: Any, older: dict[str, Any], role: str) -> tuple[Any, Any]:
    """``layer`` and ``layer_opts``, which may have been given by their older names ``ROLE_layer`` and so on."""
    layer, layer_opts = older.pop(f"{role}_layer", layer), older.pop(f"{role}_layer_opts", layer_opts)
    if older:
        raise ArgumentError(f"the Transformer {role} has no argument {next(iter(older))!r}.")
    return layer, layer_opts
