"""Convolving a packed tensor: its sequences become one long image, with zeros between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import Array
from seqloom.ops.support import fit_width
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Packing, Tensor, arrange, auto_packed, wrap

if TYPE_CHECKING:
    from seqloom.ops.convolution import Window


class PackedImages:
    """Like ``Images``, with ``n = 1``. Each sequence starts on the grid of the stride, so its windows are its own."""

    def __init__(self, source: Tensor, packing: Packing, windows: Sequence[Window], channels: Dim, spans: NDArray[Any]):
        backend, device, stride = source.backend, source.device, windows[0].stride
        self.backend, self.out_dims = backend, [window.out_dim() for window in windows]
        starts = np.cumsum(spans) - spans
        rows = arrange(source, (packing, *(window.dim for window in windows[1:]), channels))
        size = max(int(spans.sum()), packing.frames.width)
        self.raw = backend.expand_axes(backend.scatter("sum", rows, self._rows(packing, starts, device), size), [0])
        self.packing = Packing.of(self.out_dims[0])
        assert self.packing is not None  # Its sizes run over the same dim as the input's.
        self.packing.in_use |= packing.in_use
        self._outputs = self._rows(self.packing, starts // stride, device)

    def _rows(self, packing: Packing, starts: NDArray[Any], device: str | None) -> Array:
        """Where the rows of a packing are, if its sequences begin at ``starts``."""
        lengths = packing.frames.values
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self.backend.from_numpy(np.arange(len(shifts)) + shifts, device)

    @classmethod
    def of(cls, source: Tensor, windows: Sequence[Window], channels: Dim, products: int) -> PackedImages | None:
        """The packed form, if the first window runs along the only ragged dim and that makes the image smaller.

        ``products`` is the work for each frame, by which a padded input may be packed.
        """
        time = windows[0]
        packing = Packing.of(time.dim) if source.layout.ragged() == [time.dim] else None
        if packing is None or not packing.frames.known or len(source.dims) != len(windows) + 2:
            return None
        if time.padding == "same" and time.stride > 1 and not get_switches().consistent_same_padding:
            return None
        lengths = packing.frames.values.astype("int64")
        spans = -(-(lengths + max(time.margins(source.backend))) // time.stride) * time.stride
        if spans.sum() >= lengths.size * packing.frames.width:
            return None
        source = auto_packed(source, products)
        return cls(source, packing, windows, channels, spans) if source.layout.packing is packing else None

    def result(self, raw: Array, channels: tuple[Dim, ...], dims: Sequence[Dim], feature_dim: Dim | None) -> Tensor:
        """Wrap the real rows of a kernel's output."""
        assert self.packing is not None
        raw = self.backend.take(self.backend.reshape(raw, self.backend.shape(raw)[1:]), self._outputs, 0)
        for axis, dim in enumerate(self.out_dims[1:], 1):
            raw = fit_width(self.backend, raw, axis, dim.width)
        return wrap(raw, Layout((*dims, *self.out_dims), (self.packing, *self.out_dims[1:], *channels), feature_dim))
