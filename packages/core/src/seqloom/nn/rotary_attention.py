"""Self-attention whose queries and keys are rotated by their positions, so that scores depend on their distance."""

from collections.abc import Sequence

import numpy as np

from seqloom.errors import ArgumentError
from seqloom.nn.arguments import as_dim, require_divisible, require_input
from seqloom.nn.attention import CausalSelfAttention, CausalSelfAttentionState, MultiHead, SelfAttentionBase, on_twin
from seqloom.nn.linear import Linear
from seqloom.nn.state import State
from seqloom.ops.attention.key_value_cache import CachedTensor
from seqloom.ops.positions import rotary_frequencies, rotate_by_position
from seqloom.ops.reshaping import split_dims
from seqloom.ops.support import positions_like, sizes_like
from seqloom.tensor import Dim, Tensor, single_step_dim


def _positions_after(past: Dim | None, axis: Dim, like: Tensor) -> Tensor:
    """The positions of ``axis``, or of a single step, where it follows on ``past``."""
    if axis == single_step_dim:
        return sizes_like(Dim(0) if past is None else past, like)
    positions = positions_like(axis, like)
    return positions if past is None or past.dimension == 0 else positions + sizes_like(past, like)


class RotaryPosSelfAttention(SelfAttentionBase):
    """``SelfAttention`` with rotary positions, which rotate neighbouring pairs of a head's features."""

    def __call__(self, source: Tensor, *, axis: Dim) -> Tensor:
        """Map ``{..., axis, in_dim}`` to ``[..., axis, out_dim]``."""
        require_input(source, axis)
        q, k, v = self.forward_qkv(source)
        q, k = rotate_by_position([q, k], positions_like(axis, q), self.key_dim_per_head)
        k, v, kv_axis = on_twin(k, v, axis)
        return self.attention(q, k, v, kv_axis=kv_axis)


class RotaryPosCausalSelfAttention(CausalSelfAttention):
    """``CausalSelfAttention`` with rotary positions. The state holds the keys before their rotation."""

    def _parts(self, k: Tensor, v: Tensor, past: Dim) -> tuple[Tensor, ...]:
        positions = positions_like(past, k) if past in k.dims else sizes_like(past, k)
        return k, v, *rotate_by_position([k], positions, self.key_dim_per_head)

    def _attend_causally(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, history: Dim) -> Tensor:
        features = self.key_dim_per_head
        if axis == history:
            q, k = rotate_by_position([q, k], positions_like(axis, q), features)
            return super()._attend_causally(q, k, v, axis, history)
        own = sizes_like(history, q) - 1 if axis == single_step_dim else _positions_after(history - axis, axis, q)
        if isinstance(k, CachedTensor):
            k = CachedTensor(k.cache, 2, k.layout, k.backend)
        else:
            (k,) = rotate_by_position([k], positions_like(history, q), features)
        (q,) = rotate_by_position([q], own, features)
        return super()._attend_causally(q, k, v, axis, history)


class GroupedQueryAttention(CausalSelfAttention):
    """Causal self-attention with rotary positions, in which neighbouring heads share their keys and values.

    There are ``num_kv_heads`` of those, which the state holds once each, with the keys already rotated. ``qkv`` is
    ``[num_kv_heads, (its queries, key, value)]``. ``rope_frequencies`` has one for each pair of a head's key features,
    and defaults to ``rope_base ** (-2 * pair / features)``.
    """

    def __init__(
        self,
        in_dim: Dim,
        proj_dim: Dim | None,
        *,
        key_dim_total: Dim | int,
        value_dim_total: Dim | int,
        num_heads: Dim | int,
        num_kv_heads: Dim | int,
        rope_base: float = 1e4,
        rope_frequencies: Sequence[float] | None = None,
        with_bias: bool = False,
        with_proj_bias: bool | None = None,
        att_dropout: float = 0.1,
        att_dropout_broadcast: bool | None = None,
    ) -> None:
        MultiHead.__init__(
            self, proj_dim, key_dim_total, value_dim_total, num_heads, att_dropout, att_dropout_broadcast
        )
        self.num_kv_heads = self._kv_heads = as_dim(num_kv_heads, "kv-heads")
        require_divisible(self.num_heads, self.num_kv_heads.width, "groups, one for each of its num_kv_heads")
        self._group = Dim(self.num_heads.width // self.num_kv_heads.width, name="group")
        self._query_heads, self._queries = (self.num_kv_heads, self._group), self._group * self.key_dim_per_head
        size = self.key_dim_per_head.width
        self.rope_frequencies = rotary_frequencies(size, rope_base)
        if rope_frequencies is not None:
            self.rope_frequencies = np.array(rope_frequencies, "float64")
        if self.rope_frequencies.shape != (size / 2,):
            raise ArgumentError(f"GroupedQueryAttention needs a frequency for each pair of a head's {size} features.")
        self.in_dim = in_dim
        self.qkv_dim_per_head = self._queries + self.key_dim_per_head + self.value_dim_per_head
        self.qkv_dim_total = self.num_kv_heads * self.qkv_dim_per_head
        self.qkv = Linear(in_dim, self.qkv_dim_total, with_bias=with_bias)
        with_bias = with_bias if with_proj_bias is None else with_proj_bias
        self.proj = None if proj_dim is None else Linear(self.value_dim_total, proj_dim, with_bias=with_bias)

    def forward_qkv(self, source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values ``[..., num_kv_heads, features]``. Queries have a dim for their group too."""
        parts = (self._queries, self.key_dim_per_head, self.value_dim_per_head)
        q, k, v = self._split_heads(self.qkv(source), self.num_kv_heads, parts)
        return split_dims(q, axis=self._queries, dims=(self._group, self.key_dim_per_head)), k, v

    def __call__(
        self, source: Tensor, axis: Dim, *, state: State | None = None
    ) -> tuple[Tensor, CausalSelfAttentionState]:
        """See ``CausalSelfAttention``."""
        require_input(source, axis)
        q, k, v = self.forward_qkv(source)
        positions = _positions_after(None if state is None else state["accum_axis"], axis, q)
        q, k = rotate_by_position([q, k], positions, self.key_dim_per_head, self.rope_frequencies)
        return self._after(state, q, k, v, axis)
