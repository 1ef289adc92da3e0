"""Multi-head attention."""

from collections.abc import Sequence
from typing import Any

from seqloom import init
from seqloom.errors import DimError, DTypeError
from seqloom.nn.arguments import as_dim, require_dims, require_divisible, require_input
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.nn.state import State
from seqloom.ops.attention.dot_product import dot_attention
from seqloom.ops.attention.heads import merge_heads, split_heads, stored_by_head
from seqloom.ops.attention.key_value_cache import CachedTensor, KeyValueCache
from seqloom.ops.attention.packed import attends_packed
from seqloom.ops.checks import feature_dim_of
from seqloom.ops.creation import zeros
from seqloom.ops.joining import concat, cum_concat_step
from seqloom.ops.reshaping import replace_dim
from seqloom.ops.support import positions_like, sizes_like
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Tensor, as_dims, cast, fill_padding, single_step_dim, where
from seqloom.tensor.axes import calling_op


class MultiHead(Module):
    """What all attention modules have: the dims of their heads, and the way from those to the result."""

    proj: Linear | None
    _query_heads: tuple[Dim, ...]
    _biases_scores = False

    def __init__(
        self,
        proj_dim: Dim | None,
        key_dim_total: Dim | int,
        value_dim_total: Dim | int,
        num_heads: Dim | int,
        att_dropout: float,
        att_dropout_broadcast: bool | None,
    ) -> None:
        if proj_dim is not None:
            require_dims(proj_dim=proj_dim)
        self.num_heads = as_dim(num_heads, "heads")
        self.key_dim_total, self.value_dim_total = as_dim(key_dim_total, "keys"), as_dim(value_dim_total, "values")
        for total in (self.key_dim_total, self.value_dim_total):
            require_divisible(total, self.num_heads.width, "heads")
        self.key_dim_per_head = self.key_dim_total.div_left(self.num_heads)
        self.value_dim_per_head = self.value_dim_total.div_left(self.num_heads)
        self._kv_heads, self._query_heads = self.num_heads, (self.num_heads,)
        self.out_dim = proj_dim or self.value_dim_total
        self.att_dropout = att_dropout
        default = get_switches().att_dropout_broadcast
        self.att_dropout_broadcast = default if att_dropout_broadcast is None else att_dropout_broadcast

    def _split_heads(self, fused: Tensor, heads: Dim, parts: Sequence[Dim]) -> list[Tensor]:
        # Attention over padded arrays needs clean padding, which is cheapest to make once, before the split. Where
        # padding leaks into later layers on purpose, the padded queries have to keep their values.
        if (ragged := fused.layout.ragged()) and not get_switches().padding_leaks:
            plain = not self._biases_scores and not (self.att_dropout and get_run_ctx().train_flag)
            if not attends_packed(fused, self.key_dim_total.width, fused=plain):
                fused = fill_padding(fused, ragged, 0)
        return split_heads(fused, feature_dim_of(fused), heads, parts)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, kv_axis: Dim, **options: Any) -> Tensor:
        heads = dot_attention(
            q,
            k,
            v,
            key_dim=self.key_dim_per_head,
            axis=kv_axis,
            att_dropout=self.att_dropout,
            att_dropout_broadcast=self.att_dropout_broadcast,
            **options,
        )
        merged = merge_heads(heads, (*self._query_heads, self.value_dim_per_head), self.value_dim_total)
        return merged if self.proj is None else self.proj(merged)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, *, kv_axis: Dim) -> Tensor:
        """Attend over ``kv_axis`` with each head, then merge the heads and project them to ``out_dim``."""
        return self._attend(q, k, v, kv_axis)


class SelfAttentionBase(MultiHead):
    """The parameters of self-attention: ``qkv``, and ``proj`` unless ``proj_dim`` is None.

    ``key_dim_total`` and ``value_dim_total`` are the features of all heads together. ``out_dim`` is ``proj_dim``, or
    else ``value_dim_total``. The output of ``qkv`` is ``[heads, (query, key, value)]``. Padding is never attended to.
    """

    def __init__(
        self,
        in_dim: Dim,
        proj_dim: Dim | None,
        *,
        key_dim_total: Dim | int,
        value_dim_total: Dim | int,
        num_heads: Dim | int,
        with_bias: bool = True,
        att_dropout: float = 0.1,
        att_dropout_broadcast: bool | None = None,
    ) -> None:
        super().__init__(proj_dim, key_dim_total, value_dim_total, num_heads, att_dropout, att_dropout_broadcast)
        self.in_dim = in_dim
        self.qkv_dim_total = 2 * self.key_dim_total + self.value_dim_total
        self.qkv_dim_per_head = 2 * self.key_dim_per_head + self.value_dim_per_head
        self.qkv = Linear(in_dim, self.qkv_dim_total, with_bias=with_bias)
        self.proj = None if proj_dim is None else Linear(self.value_dim_total, proj_dim, with_bias=with_bias)

    def forward_qkv(self, source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map ``{..., in_dim}`` to queries, keys and values, each ``[..., num_heads, its dim per head]``."""
        parts = (self.key_dim_per_head, self.key_dim_per_head, self.value_dim_per_head)
        q, k, v = self._split_heads(self.qkv(source), self.num_heads, parts)
        return q, k, v


def on_twin(k: Tensor, v: Tensor, axis: Dim) -> tuple[Tensor, Tensor, Dim]:
    """Move keys and values to an axis of their own, so that scores can have both it and the queries' ``axis``."""
    twin = axis.twin()
    return replace_dim(k, in_dim=axis, out_dim=twin)[0], replace_dim(v, in_dim=axis, out_dim=twin)[0], twin


class SelfAttention(SelfAttentionBase):
    """Every position attends to the whole sequence."""

    def __call__(self, source: Tensor, *, axis: Dim) -> Tensor:
        """Map ``{..., axis, in_dim}`` to ``[..., axis, out_dim]``."""
        require_input(source, axis)
        q, k, v = self.forward_qkv(source)
        k, v, kv_axis = on_twin(k, v, axis)
        return self.attention(q, k, v, kv_axis=kv_axis)


class CausalSelfAttentionState(State):
    """The keys and values so far, along ``accum_axis``."""

    def __init__(
        self, *_args: Any, k_accum: Tensor | None = None, v_accum: Tensor | None = None, accum_axis: Dim | None = None
    ) -> None:
        super().__init__(*_args or [{"k_accum": k_accum, "v_accum": v_accum, "accum_axis": accum_axis}])


class CausalSelfAttention(SelfAttentionBase):
    """Every position attends to itself and to earlier ones, in whole sequences or step by step."""

    def default_initial_state(
        self, *, batch_dims: Sequence[Dim], capacity: int | None = None
    ) -> CausalSelfAttentionState:
        """No keys and values yet. With a ``capacity``, that many single steps keep the shapes of their arrays."""
        empty, weight = Dim(0, name="history"), self.qkv.weight
        if capacity is not None:
            empty = Dim(zeros((), dtype="int32", device="cpu", like=weight), name="history", capacity=capacity)
        k, v = (
            zeros([*as_dims(batch_dims), empty, self._kv_heads, dim], dtype=weight.dtype, like=weight)
            for dim in (self.key_dim_per_head, self.value_dim_per_head)
        )
        return CausalSelfAttentionState(k_accum=k, v_accum=v, accum_axis=empty)

    def __call__(
        self, source: Tensor, axis: Dim, *, state: State | None = None
    ) -> tuple[Tensor, CausalSelfAttentionState]:
        """Map ``{..., axis, in_dim}`` to ``[..., axis, out_dim]``, after what ``state`` holds, and give the new state.

        With ``single_step_dim`` as the axis, the input and the result are one position and have no such dim.
        """
        require_input(source, axis)
        return self._after(state, *self.forward_qkv(source), axis)

    def _after(
        self, state: State | None, q: Tensor, k: Tensor, v: Tensor, axis: Dim
    ) -> tuple[Tensor, CausalSelfAttentionState]:
        if axis == single_step_dim:
            if state is None:
                state = self.default_initial_state(batch_dims=k.remaining_dims([self._kv_heads, self.key_dim_per_head]))
            k, v, history = self._after_step(state["k_accum"], state["v_accum"], state["accum_axis"], k, v)
        elif state is None or state.accum_axis.dimension == 0:
            history = axis
        else:
            k, history = concat((state.k_accum, state.accum_axis), (k, axis), allow_broadcast=True)
            v, _ = concat((state.v_accum, state.accum_axis), (v, axis), allow_broadcast=True)
        state = CausalSelfAttentionState(k_accum=k, v_accum=v, accum_axis=history)
        return self._attend_causally(q, k, v, axis, history), state

    def _after_step(self, keys: Tensor, values: Tensor, past: Dim, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Dim]:
        fixed = past.dimension is None and past.capacity is not None and not past.size_dims
        cache = KeyValueCache.behind(keys, values, past)
        if cache is None and not fixed and not self._biases_scores and k.backend.host_view(k.storage) is not None:
            parts = self._parts(keys, values, past)
            cache = KeyValueCache.of(parts, history=past, heads=self._kv_heads, key_dim=self.key_dim_per_head)
        if cache is not None and (cache := cache.extended(self._parts(k, v, past))) is not None:
            keys = CachedTensor(cache, 0, keys.layout.unpacked().replace(past, cache.history), k.backend)
            values = CachedTensor(cache, 1, values.layout.unpacked().replace(past, cache.history), k.backend)
            return keys, values, cache.history
        append = _write_step if fixed else cum_concat_step
        # Under mixed precision, the empty first state must not raise the precision of all later ones.
        keys, history = append(k, prev_accum=cast(keys, k.dtype), axis=past)
        values, _ = append(v, prev_accum=cast(values, v.dtype), axis=past, out_spatial_dim=history)
        return keys, values, history

    def _parts(self, k: Tensor, v: Tensor, past: Dim) -> tuple[Tensor, ...]:
        """What a cache keeps of the keys and values along ``past``, or of the step after it."""
        return k, v

    def _attend_causally(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, history: Dim) -> Tensor:
        if axis == single_step_dim:
            return self.attention(q, k, v, kv_axis=history)
        return self._attend(q, *on_twin(k, v, history), causal_query_spatial_dim=axis)


def _write_step(
    source: Tensor, *, prev_accum: Tensor, axis: Dim, out_spatial_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """``cum_concat_step`` within the capacity of ``axis``."""
    if axis._current_lengths().longest == axis.capacity:
        raise DimError(f"the attention's state is full after {axis.capacity} steps. Give it a higher capacity.")
    longer = out_spatial_dim or Dim(axis.get_size_tensor() + 1, name=axis.name, capacity=axis.capacity)
    elsewhere = positions_like(axis, source) != sizes_like(axis, source)
    written = where(elsewhere, prev_accum, source, broadcast=True)
    return replace_dim(written, in_dim=axis, out_dim=longer)


def require_prepared(encoder: object) -> None:
    """Refuse an encoder's output that has not been through ``transform_encoder``."""
    if not isinstance(encoder, dict):
        raise DTypeError(
            f"{calling_op()} needs as encoder what its transform_encoder(output, axis=...) returns, but got a "
            f"{type(encoder).__name__}."
        )


class CrossAttention(MultiHead):
    """Queries attend to an encoder's output, which ``transform_encoder`` prepares once.

    See ``SelfAttentionBase`` for the options. The output of ``kv`` is ``[heads, (key, value)]``.
    """

    def __init__(
        self,
        encoder_dim: Dim,
        query_in_dim: Dim,
        proj_dim: Dim | None,
        *,
        key_dim_total: Dim | int,
        value_dim_total: Dim | int,
        num_heads: Dim | int,
        with_bias: bool = True,
        att_dropout: float = 0.1,
        att_dropout_broadcast: bool | None = None,
    ) -> None:
        super().__init__(proj_dim, key_dim_total, value_dim_total, num_heads, att_dropout, att_dropout_broadcast)
        require_dims(encoder_dim=encoder_dim, query_in_dim=query_in_dim)
        self.encoder_dim, self.query_in_dim = encoder_dim, query_in_dim
        self.kv_dim_total = self.key_dim_total + self.value_dim_total
        self.kv_dim_per_head = self.key_dim_per_head + self.value_dim_per_head
        self.kv = Linear(encoder_dim, self.kv_dim_total, with_bias=with_bias)
        self.q = Linear(query_in_dim, self.key_dim_total, with_bias=with_bias)
        # These scales give the variance that the two would have as parts of one fused projection.
        self.kv.weight.initial, self.q.weight.initial = init.Glorot(scale=3 / 4), init.Glorot(scale=1 / 2)
        self.proj = None if proj_dim is None else Linear(self.value_dim_total, proj_dim, with_bias=with_bias)

    def transform_encoder(self, encoder: Tensor, *, axis: Dim) -> State:
        """The keys ``k`` and values ``v`` of ``{..., axis, encoder_dim}``, and their ``kv_axis``."""
        require_input(encoder, axis)
        parts = (self.key_dim_per_head, self.value_dim_per_head)
        k, v = self._split_heads(self.kv(encoder), self.num_heads, parts)
        return State(k=k, v=v, kv_axis=axis)

    def __call__(self, q: Tensor, encoder: State) -> Tensor:
        """Map ``{..., query_in_dim}`` to ``[..., out_dim]``."""
        require_prepared(encoder)
        (q,) = split_heads(self.q(q), self.key_dim_total, self.num_heads, (self.key_dim_per_head,))
        axis = encoder["kv_axis"]
        by_head = encoder["k"].layout.axes[-2] == axis
        if not by_head and not q.layout.ragged() and q.backend.host_view(q.storage) is not None:
            # This looks like the first step of a search, so store keys and values as all the others will read them.
            for name, features in (("k", self.key_dim_per_head), ("v", self.value_dim_per_head)):
                encoder[name] = stored_by_head(encoder[name], (self.num_heads, axis, features))
        return self.attention(q, encoder["k"], encoder["v"], kv_axis=axis)
