"""A decoder's keys and values, kept so that neither a step nor the reordering of a beam copies them.

Each position is written once, to the next free slot of a row. The hypotheses of a beam share one row, and each attends
only to the slots that it descends from. When the rows are full, or no longer fit the hypotheses, the slots that are
still in use move to new rows. Users see ordinary tensors, whose values are put together when they are read.

The rows are NumPy arrays, so all this applies only where ``Backend.host_view`` gives one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex

import numpy as np

from seqloom.backend import Array, Backend
from seqloom.ops.attention import ancestry
from seqloom.ops.attention.ancestry import Ancestry, Values
from seqloom.tensor import Dim, Layout, Tensor, arrange, fill_padding, wrap
from seqloom.tensor.axes import permute
from seqloom.tensor.lengths import HOST


@dataclass(slots=True)
class _Store:
    """The rows, which the caches of many steps share."""

    arrays: list[Values]
    """The keys, the values and any further parts, each ``[rows, heads, slots, its features]``."""
    heads: Dim
    features: tuple[Dim, ...]
    dtype: str


@dataclass(slots=True)
class KeyValueCache:
    """The past of a set of hypotheses. What it stands for never changes, although others write to its rows."""

    store: _Store
    ancestry: Ancestry
    dims: tuple[Dim, ...]
    """The dims of the hypotheses, such as batch and beam."""
    history: Dim
    width: int
    """The padded width of ``history``."""
    successors: Iterator[int]
    """Counts the steps from all caches that end at this slot. Only the first may write behind it."""
    last_gather: tuple[Hashable, KeyValueCache | None] = (None, None)
    """Keys and values are gathered one after the other, and have to get the same cache again."""

    @classmethod
    def of(cls, parts: Sequence[Tensor], *, history: Dim, heads: Dim, key_dim: Dim) -> KeyValueCache | None:
        """A copy of keys, values and further parts, each with one dim of features. None if they cannot be cached."""
        dims = tuple(dim for dim in parts[0].dims if dim not in (history, heads, key_dim))
        if any(dim.need_masking() for dim in dims) or not {*history.size_dims} <= {*dims}:
            return None
        axes = (*dims, heads, history)
        features = tuple(dim for x in parts for dim in x.dims if dim not in axes)
        views = _views([fill_padding(x, [history], 0) for x in parts], axes, features, parts[0].dtype)
        if views is None or not math.prod(shape := views[0].shape[:-3]):
            return None
        width, lengths = views[0].shape[-2], history._current_lengths()
        sizes = np.broadcast_to(permute(HOST, lengths.values, lengths.dims, dims), shape)
        past = ancestry.unrelated(shape, tuple(sizes.ravel().tolist()), width)
        arrays = [np.zeros((past.count, heads.width, past.capacity, x.shape[-1]), x.dtype) for x in views]
        for array, view in zip(arrays, views, strict=True):
            array.reshape(*shape, *array.shape[1:])[..., :width, :] = view
        return cls(_Store(arrays, heads, features, parts[0].dtype), past, dims, history, width, itertools.count())

    @staticmethod
    def behind(keys: Tensor, values: Tensor, history: Dim) -> KeyValueCache | None:
        """The cache that holds both tensors along ``history``, if there is one."""
        if type(keys) is CachedTensor and type(values) is CachedTensor and keys.cache is values.cache:
            return keys.cache if keys.cache.history is history and values.part == 1 != keys.part else None
        return None

    def extended(self, parts: Sequence[Tensor]) -> KeyValueCache | None:
        """With one more position, from tensors ``{*dims, heads, their features}``. None if these do not fit."""
        store, past = self.store, self.ancestry
        views = _views(parts, (*self.dims, store.heads), store.features, store.dtype)
        if views is None or views[0].shape[:-2] != past.rows.shape:
            return None
        if not past.extensible or next(self.successors):
            past, sources = ancestry.rearranged(past)
            store = replace(store, arrays=[ancestry.take_slots(array, sources) for array in store.arrays])
        for array, view in zip(store.arrays, views, strict=True):
            step = view.reshape(past.count, past.sharers, *view.shape[-2:])
            array[:, :, past.used : past.used + past.sharers] = step.swapaxes(1, 2)
        past = ancestry.extended(past)
        return KeyValueCache(store, past, self.dims, self.history + 1, self.width + 1, itertools.count())

    def gathered(self, indices: Tensor, axis: Dim) -> KeyValueCache | None:
        """The hypotheses at ``indices``, or None if the gathering concerns other dims too."""
        picks = indices.backend.host_view(indices.storage)
        if picks is None:
            return None
        key, (last_key, result) = (axis, indices.layout.axes, picks.tobytes()), self.last_gather
        if key != last_key:
            result = self._chosen(picks, indices.layout, axis)
            self.last_gather = key, result
        return result

    def _chosen(self, picks: Values, layout: Layout, axis: Dim) -> KeyValueCache | None:
        if axis not in self.dims or axis in self.history.size_dims or layout.ragged():
            return None
        if not {self.history, self.store.heads, *self.store.features}.isdisjoint(layout.axes):
            return None
        place = self.dims.index(axis)
        kept = self.dims[:place] + self.dims[place + 1 :]
        added = tuple([dim for dim in layout.axes if dim not in kept])
        # Indices that differ from sequence to sequence choose within a beam. It goes last, since neighbours can share.
        dims = kept + added if len(added) < len(layout.axes) else kept[:place] + added + kept[place:]
        sources = tuple([self.dims.index(dim) if dim in kept else -1 for dim in dims])
        picks = permute(HOST, picks.astype(np.int64, copy=False), layout.axes, dims)
        past = ancestry.chosen(self.ancestry, place, sources, picks.shape, picks.tobytes())
        if past is None:
            return None
        return KeyValueCache(self.store, past, dims, self.history, self.width, self.successors)


def attend_cached(query: Tensor, keys: Tensor, values: Tensor, key_dim: Dim, axis: Dim, scale: float) -> Tensor | None:
    """``dot_attention`` straight from the cache behind the tensors. None if it has to be done on their values."""
    cache = KeyValueCache.behind(keys, values, axis)
    if cache is None or not isinstance(keys, CachedTensor) or not cache.ancestry.in_order:
        return None
    store, past, backend, dims = cache.store, cache.ancestry, keys.backend, query.layout.dims
    own, value_dim = (*cache.dims, store.heads), store.features[1]
    others = tuple([dim for dim in dims if dim not in own and dim != key_dim])
    axes = (*cache.dims, *others, store.heads)
    if value_dim in others or key_dim != store.features[keys.part] or query.backend is not backend:
        return None
    if (views := _views([query], axes, [key_dim], store.dtype)) is None:
        return None
    *outer, heads, size = views[0].shape
    queries = math.prod(outer[len(cache.dims) :])
    offsets = ancestry.score_offsets(past, queries)
    raw = backend.attention(
        backend.from_numpy(views[0].reshape(past.count, past.sharers * queries, heads, size).swapaxes(1, 2)),
        backend.from_numpy(store.arrays[keys.part][:, :, : past.used]),
        backend.from_numpy(store.arrays[1][:, :, : past.used]),
        scale=scale,
        bias=None if offsets is None else backend.from_numpy(offsets),
    )
    result = backend.to_numpy(raw).swapaxes(1, 2)
    # A hidden slot gets the weight 0, which still spoils the result if another hypothesis has left NaN there.
    if offsets is not None and math.isnan(result.max(initial=0)):
        return None
    raw = backend.from_numpy(result.reshape(*outer, heads, value_dim.width))
    dims = (*[dim for dim in dims if dim in own], *others, value_dim)
    return wrap(raw, Layout(dims, (*axes, value_dim), value_dim if values.layout.feature_dim == value_dim else None))


def _views(parts: Sequence[Tensor], axes: tuple[Dim, ...], features: Sequence[Dim], dtype: str) -> list[Values] | None:
    """Each tensor as ``[*axes, its features]`` on the host, or None if one is of another kind or cannot be viewed."""
    if len(parts) != len(features):
        return None
    views = []
    for x, feature in zip(parts, features, strict=True):
        own = (*axes, feature)
        if {*x.layout.dims} != {*own} or x.dtype != dtype or (view := x.backend.host_view(arrange(x, own))) is None:
            return None
        views.append(view)
    return views


class CachedTensor(Tensor):
    """One part of a cache. It turns into a plain ``Tensor`` with an array of its own as soon as that is asked for."""

    __slots__ = ()

    def __init__(self, cache: KeyValueCache, part: int, layout: Layout, backend: Backend) -> None:
        self.cache, self.part = cache, part
        self.layout, self.backend, self._zero_padded = layout, backend, False

    def gathered(self, indices: Tensor, axis: Dim) -> CachedTensor | None:
        """``gather`` without a copy, or None."""
        layout = self.layout
        if layout.feature_dim == axis or (cache := self.cache.gathered(indices, axis)) is None:
            return None
        added = [dim for dim in indices.layout.dims if dim == axis or dim not in layout.dims]
        return CachedTensor(cache, self.part, layout.replace(axis, *added), self.backend)

    @property
    def storage(self) -> Array:
        cache, store = self.cache, self.cache.store
        values = ancestry.take_slots(store.arrays[self.part], ancestry.positions(cache.ancestry, cache.width))
        values = values.reshape(*cache.ancestry.rows.shape, *values.shape[1:])
        axes = (*cache.dims, store.heads, cache.history, store.features[self.part])
        # Otherwise a read in inference mode would give an array that no later step with gradients can use.
        with self.backend.recording_gradients():
            self.storage = raw = self.backend.from_numpy(permute(HOST, values, axes, self.layout.axes))
        return raw

    @storage.setter
    def storage(self, raw: Array) -> None:
        del self.cache, self.part
        self.__class__ = Tensor  # type: ignore[assignment]
        self.storage = raw

    @property  # type: ignore[misc]
    def dtype(self) -> str:
        return self.cache.store.dtype

    @property
    def device(self) -> str:
        return "cpu"

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self.storage = self.storage
        return self.__reduce_ex__(protocol)
