"""Self-attention whose scores depend on the distance between query and key."""

from typing import Any

from seqloom import init
from seqloom.nn.arguments import require_dims, require_input
from seqloom.nn.attention import CausalSelfAttention, SelfAttentionBase, on_twin
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.arithmetic import clip_by_value
from seqloom.ops.attention.packed import DistanceBias
from seqloom.ops.dropout import dropout
from seqloom.ops.indexing import gather
from seqloom.ops.matmul import matmul
from seqloom.ops.positions import relative_positional_encoding, relative_positions
from seqloom.ops.reshaping import split_dims
from seqloom.ops.support import sizes_like
from seqloom.tensor import Dim, Tensor, single_step_dim


class LearnedRelativePositionalEncoding(Module):
    """A learned vector for each distance up to ``clipping``. A ``causal`` one has none for later keys."""

    def __init__(self, feat_dim: Dim, *, clipping: int = 16, dtype: str | None = None, causal: bool = False) -> None:
        require_dims(feat_dim=feat_dim)
        self.feat_dim, self.clipping, self.causal = feat_dim, clipping, causal
        self.clipped_spatial_dim = Dim((1 if causal else 2) * clipping + 1, name="clipped-distance")
        self.pos_emb = Parameter([self.clipped_spatial_dim, feat_dim], dtype)

    def __call__(
        self, *, query_spatial_dim: Dim, key_value_spatial_dim: Dim, query_offset: int | Tensor | None = None
    ) -> tuple[Tensor, Dim]:
        """Like ``relative_positional_encoding``: ``[distance, feat_dim]`` and the distance dim."""
        table = self.pos_emb
        distances, dim = relative_positions(
            query_spatial_dim, key_value_spatial_dim, query_offset, table.backend, table.device
        )
        rows = clip_by_value(distances, -self.clipping, 0 if self.causal else self.clipping) + self.clipping
        return gather(table, indices=rows, axis=self.clipped_spatial_dim), dim


class _RelPosAttention(SelfAttentionBase):
    _biases_scores = True

    def __init__(
        self,
        in_dim: Dim,
        proj_dim: Dim | None,
        *,
        key_dim_total: Dim | int,
        value_dim_total: Dim | int,
        num_heads: Dim | int,
        with_bias: bool = True,
        with_linear_pos: bool = True,
        with_pos_bias: bool = True,
        learnable_pos_emb: bool = False,
        learnable_pos_emb_clipping: int = 16,
        separate_pos_emb_per_head: bool = True,
        pos_emb_dropout: float = 0.0,
        att_dropout: float = 0.1,
    ) -> None:
        super().__init__(
            in_dim,
            proj_dim,
            key_dim_total=key_dim_total,
            value_dim_total=value_dim_total,
            num_heads=num_heads,
            with_bias=with_bias,
            att_dropout=att_dropout,
        )
        self.separate_pos_emb_per_head, self.pos_emb_dropout = separate_pos_emb_per_head, pos_emb_dropout
        encoded_dim = self.key_dim_total if separate_pos_emb_per_head else self.key_dim_per_head
        self.pos_emb_feat_dim = in_dim if with_linear_pos else encoded_dim
        self.linear_pos = Linear(in_dim, encoded_dim, with_bias=False) if with_linear_pos else None
        self.learned_pos_emb = None
        if learnable_pos_emb:
            self.learned_pos_emb = LearnedRelativePositionalEncoding(
                self.pos_emb_feat_dim, clipping=learnable_pos_emb_clipping
            )
        per_head = [self.num_heads, self.key_dim_per_head]
        self.pos_bias_u = Parameter(per_head, initial=init.Glorot()) if with_pos_bias else None
        self.pos_bias_v = Parameter(per_head, initial=init.Glorot()) if with_pos_bias else None

    def _attend_by_distance(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, keys: Dim, **options: Any) -> Tensor:
        """The queries along ``axis`` are the last of the ``keys``."""
        stepping = axis == single_step_dim
        offset = 0 if stepping or axis == keys else sizes_like(keys - axis, q)
        encoding, distances = self._encode_distances(axis, keys, offset, q)
        by_distance = (q if self.pos_bias_v is None else q + self.pos_bias_v) * self.key_dim_per_head.width**-0.5
        bias: Tensor | DistanceBias
        if stepping:
            bias = matmul(by_distance, encoding, reduce=self.key_dim_per_head)
        else:
            k, v, keys = on_twin(k, v, keys)
            bias = DistanceBias(by_distance, encoding, self.key_dim_per_head, axis, distances)
        return self._attend(q if self.pos_bias_u is None else q + self.pos_bias_u, k, v, keys, bias=bias, **options)

    def _encode_distances(self, queries: Dim, keys: Dim, offset: int | Tensor, like: Tensor) -> tuple[Tensor, Dim]:
        where: dict[str, Any] = {"query_spatial_dim": queries, "key_value_spatial_dim": keys, "query_offset": offset}
        if self.learned_pos_emb is not None:
            encoding, distances = self.learned_pos_emb(**where)
        else:
            encoding, distances = relative_positional_encoding(
                **where, feat_dim=self.pos_emb_feat_dim, dtype=self.qkv.weight.dtype, device=like.device
            )
        encoding = dropout(encoding, self.pos_emb_dropout)
        encoding = encoding if self.linear_pos is None else self.linear_pos(encoding)
        if self.separate_pos_emb_per_head:
            encoding = split_dims(encoding, axis=self.key_dim_total, dims=(self.num_heads, self.key_dim_per_head))
        return encoding, distances


class RelPosSelfAttention(_RelPosAttention):
    """Self-attention with the scores ``(q + u) . k + (q + v) . p``, where p encodes the distance key minus query.

    p is a sinusoid, or with ``learnable_pos_emb`` a ``LearnedRelativePositionalEncoding``. ``with_linear_pos`` projects
    it, and without ``separate_pos_emb_per_head`` all heads share it. u and v exist only ``with_pos_bias``. See
    ``SelfAttentionBase`` for the other options.
    """

    def __call__(self, source: Tensor, *, axis: Dim, **_kwargs: Any) -> Tensor:
        """Map ``{..., axis, in_dim}`` to ``[..., axis, out_dim]``."""
        require_input(source, axis)
        return self._attend_by_distance(*self.forward_qkv(source), axis, axis)


class RelPosCausalSelfAttention(_RelPosAttention, CausalSelfAttention):
    """``CausalSelfAttention`` with the scores of ``RelPosSelfAttention``."""

    def _attend_causally(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, history: Dim) -> Tensor:
        causal = None if axis == single_step_dim else axis
        return self._attend_by_distance(q, k, v, axis, history, causal_query_spatial_dim=causal)
