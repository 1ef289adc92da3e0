"""The single steps of a standard ``TransformerDecoder`` on raw arrays.

On the CPU, a quarter of a small decoder's step goes into matching dims and reordering each layer's state. In a search
that goes label by label, all steps are alike and none is returned to, so both can be settled once. This computes what
``TransformerDecoderLayer`` and its attentions do, and has to follow them if they change.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar

import numpy as np

from seqloom.backend import Array, Backend
from seqloom.models.decoder.transformer import TransformerDecoder, TransformerDecoderLayer
from seqloom.models.feed_forward import FeedForward
from seqloom.nn.attention import CausalSelfAttention, CrossAttention
from seqloom.nn.linear import Linear
from seqloom.nn.norms import LayerNorm, RMSNorm
from seqloom.ops.attention import ancestry
from seqloom.ops.dropout import dropout
from seqloom.ops.functions import gelu, relu, silu
from seqloom.run_ctx import get_run_ctx
from seqloom.search.decoder_scorer import DecoderScorer
from seqloom.search.scorer import Scorer
from seqloom.tensor import Dim, Layout, Tensor, arrange, single_step_dim, wrap

T = TypeVar("T")
Function = Callable[[Array], Array]


def taken_over(scorer: Scorer, state: Any, dims: tuple[Dim, Dim]) -> tuple[Scorer, Any]:
    """A faster scorer with its state that goes on from a first step, or else the two as they are."""
    if not _is_stock(scorer, DecoderScorer) or not _is_stock(scorer.decoder, TransformerDecoder):
        return scorer, state
    layers = dict(scorer.decoder.layers.items())
    if not layers or get_run_ctx().is_train_flag_enabled(func=dropout) or not all(map(_is_standard, layers.values())):
        return scorer, state
    pasts = []
    for key, layer in layers.items():
        own, attention = state[key].self_att, layer.self_att
        outer = (*dims, attention.num_heads, own.accum_axis)
        parts = (own.k_accum, attention.key_dim_per_head), (own.v_accum, attention.value_dim_per_head)
        views = [x.backend.host_view(arrange(x, (*outer, dim))) if x.dtype == "float32" else None for x, dim in parts]
        if views[0] is None or views[1] is None:
            return scorer, state
        pasts.append(np.concatenate([views[0], views[1]], 4)[:, 0])
    steps = _DecoderSteps(scorer, pasts, own.accum_axis.width)
    return steps, steps.numbers(dims)


def _is_stock(part: object, kind: type[T]) -> TypeGuard[T]:
    """Whether it runs that class's own code. Hooks and parametrizations give a module another type."""
    return type(part) is kind and not any(callable(getattr(kind, name, None)) for name in vars(part))


def _is_standard(layer: Any) -> bool:
    if not _is_stock(layer, TransformerDecoderLayer):
        return False
    own, cross = layer.self_att, layer.cross_att
    if cross is not None and (not _is_stock(cross, CrossAttention) or cross.proj is None):
        return False
    return _is_stock(own, CausalSelfAttention) and own.proj is not None


class _DecoderSteps(Scorer):
    """Serves one search, and keeps the keys and values itself. The state only numbers the last step's hypotheses."""

    def __init__(self, scorer: DecoderScorer, pasts: list[ancestry.Values], position: int) -> None:
        """``pasts`` has each layer's keys and values side by side, as ``[sequences, heads, position, features]``."""
        super().__init__(scorer.vocab_dim, start_label=None, end_label=scorer.end_label, weight=scorer.weight)
        decoder, count = scorer.decoder, len(pasts[0])
        self._name, self._like, self._decoder, self._position = str(scorer), scorer._like, decoder, position
        self._backend = backend = next(iter(decoder.parameters())).backend
        self._layers = {key: _Layer(layer, backend) for key, layer in decoder.layers.items()}
        self._logits = _on_arrays(backend, decoder.model_dim, decoder.final_layer_norm, decoder.logits)
        self._past = ancestry.unrelated((count,), (position,) * count, position)
        for layer, past in zip(self._layers.values(), pasts, strict=True):
            layer.cache = np.zeros((*past.shape[:2], self._past.capacity, past.shape[3]), past.dtype)
            layer.cache[:, :, :position] = past

    def __str__(self) -> str:
        return self._name

    def numbers(self, dims: tuple[Dim, ...]) -> Tensor:
        values = np.arange(dims[0].width * dims[1].width, dtype="int64").reshape(dims[0].width, -1)
        return wrap(self._backend.from_numpy(values), Layout.padded(dims))

    def step(self, labels: Tensor, state: Any, context: Any) -> tuple[Tensor, Any]:
        backend, dims, shape = self._backend, labels.dims, labels.backend.shape(labels.storage)
        if context is not self.context:  # Sequences have been dropped.
            self.context = context
            for key, layer in self._layers.items():
                layer.remember(context[key].cross_att, dims[0])
        parents = backend.to_numpy(arrange(state, dims))
        past = ancestry.chosen(self._past, 0, (-1,), (parents.size,), parents.tobytes())
        assert past is not None
        if not past.extensible:
            past, sources = ancestry.rearranged(past)
            for layer in self._layers.values():
                layer.cache = ancestry.take_slots(layer.cache, sources)
        self._past = past = ancestry.extended(past)
        hidden = ancestry.score_offsets(past, 1)
        hidden = None if hidden is None else backend.from_numpy(hidden)

        position = wrap(backend.from_numpy(np.array(self._position, "int32")), Layout.padded(()))
        embedded = self._decoder._embed(labels, spatial_dim=single_step_dim, offset=position)
        features = self._decoder.model_dim
        x = backend.reshape(arrange(embedded, (*dims, features)), (parents.size, features.width))
        for layer in self._layers.values():
            x = layer(x, shape, past, hidden)
        self._position += 1
        log_probs = backend.reshape(backend.log_softmax(self._logits(x), 1), (*shape, self.vocab_dim.width))
        return wrap(log_probs, Layout.padded((*dims, self.vocab_dim))), self.numbers(dims)


class _Layer:
    """Maps ``[hypotheses, features]`` to the same shape."""

    cache: ancestry.Values
    """``[rows, heads, slots, the features of a key and then of a value]``."""

    def __init__(self, layer: TransformerDecoderLayer, backend: Backend) -> None:
        own, cross = layer.self_att, layer.cross_att
        chain = functools.partial(_on_arrays, backend)
        self._backend, self._cross, self._key_size = backend, cross, own.key_dim_per_head.width
        self._qkv = chain(layer.out_dim, layer.self_att_layer_norm, own.qkv)
        self._own_proj = chain(own.value_dim_total, own.proj)
        self._ff = chain(layer.out_dim, layer.ff_layer_norm, layer.ff)
        if cross is not None:
            self._query = chain(layer.out_dim, layer.cross_att_layer_norm, cross.q)
            self._cross_proj = chain(cross.value_dim_total, cross.proj)

    def remember(self, encoder: Any, sequences: Dim) -> None:
        """Lay out the encoder's keys and values, whose padding is zero, for the sequences that are left."""
        backend, cross, time = self._backend, self._cross, encoder.kv_axis

        def by_head(x: Tensor, features: Dim) -> Array:
            axes = (sequences, cross.num_heads, time, features)
            values = np.broadcast_to(backend.to_numpy(arrange(x, axes)), [dim.width for dim in axes])
            return backend.from_numpy(values.copy())

        self._memory = by_head(encoder.k, cross.key_dim_per_head), by_head(encoder.v, cross.value_dim_per_head)
        self._padding = None
        if (lengths := time._current_lengths()).padded:
            # An empty sequence sees its first frame, whose value is 0.
            offsets = np.where(lengths.real_positions(at_least=1), np.float32(0), np.float32(-np.inf))
            self._padding = backend.from_numpy(offsets.reshape(-1, 1, 1, time.width))

    def __call__(self, x: Array, shape: tuple[int, ...], past: ancestry.Ancestry, hidden: Array | None) -> Array:
        """``shape`` is that of the sequences and their beams. The last slots of ``past`` are this step's."""
        backend, size, cache = self._backend, self._key_size, self.cache[:, :, : past.used]
        qkv = backend.to_numpy(self._qkv(x)).reshape(past.count, past.sharers, cache.shape[1], -1).swapaxes(1, 2)
        cache[:, :, -past.sharers :] = qkv[..., size:]
        q, k, v = map(backend.from_numpy, (qkv[..., :size], cache[..., :size], cache[..., size:]))
        x = x + self._own_proj(self._merged(backend.attention(q, k, v, scale=size**-0.5, bias=hidden)))
        if self._cross is not None:
            size = self._cross.key_dim_per_head.width
            q = backend.reshape(self._query(x), (*shape, self._cross.num_heads.width, size))
            q = backend.transpose(q, (0, 2, 1, 3))
            heads = backend.attention(q, *self._memory, scale=size**-0.5, bias=self._padding)
            x = x + self._cross_proj(self._merged(heads))
        return x + self._ff(x)

    def _merged(self, heads: Array) -> Array:
        rows, count, queries, size = self._backend.shape(heads)
        return self._backend.reshape(self._backend.transpose(heads, (0, 2, 1, 3)), (rows * queries, count * size))


def _on_arrays(backend: Backend, in_dim: Dim, *modules: Any) -> Function:
    """Position-wise modules, one after the other, as a function of ``[hypotheses, in_dim]``.

    Unless all are known here they get tensors, since only the modules know the dims between them.
    """
    parts = []
    for module in modules:
        parts += (
            [module.linear_ff, module.activation, module.linear_out] if _is_stock(module, FeedForward) else [module]
        )
    kernels = [kernel for part in parts if (kernel := _kernel(part, backend)) is not None]
    if len(kernels) < len(parts):
        return functools.partial(_through_tensors, modules, in_dim)

    def apply(x: Array) -> Array:
        for kernel in kernels:
            x = kernel(x)
        return x

    return apply


def _kernel(module: Any, backend: Backend) -> Function | None:
    if module in (relu, gelu, silu):
        return functools.partial(backend.activation, module.__name__)
    if type(module) not in (Linear, LayerNorm, RMSNorm) or not isinstance(module.in_dim, Dim):
        return None
    bias = None if module.bias is None else module.bias.storage
    if type(module) is Linear:
        weight = module.weight.storage
        if module.weight.layout.axes[0] != module.in_dim:  # It is an embedding's too.
            weight = backend.transpose(weight, (1, 0))
        return lambda x: backend.linear(x, weight, bias)
    norm = backend.layer_norm if type(module) is LayerNorm else backend.rms_norm
    scale, eps = module.scale.storage, module.eps
    return lambda x: norm(x, scale, bias, eps)


def _through_tensors(modules: Sequence[Any], in_dim: Dim, raw: Array) -> Array:
    rows = Dim(len(raw), name="hypotheses")
    x = wrap(raw, Layout.padded((rows, in_dim), in_dim))
    for module in modules:
        x = module(x)
    return arrange(x, (rows, *x.remaining_dims(rows)))
