"""Convolving a packed tensor: its sequences become one long image, with zeros between them."""

from __future__ import annotations

from collections.abc import Sequence

from seqloom.backend import Array, Size
from seqloom.ops.convolution.windows import Window
from seqloom.ops.support import fit_width
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Packing, Tensor, arrange, auto_packed, wrap


class PackedImages:
    """Like ``Images``, with ``n = 1``. Each sequence starts on the grid of the stride, so its windows are its own."""

    def __init__(
        self, source: Tensor, packing: Packing, windows: Sequence[Window], channels: Dim, spans: Array
    ) -> None:
        backend, device, frames = source.backend, source.device, packing.frames
        self.backend, self.out_dims = backend, [window.out_dim() for window in windows]
        out_packing = Packing.of(self.out_dims[0])
        assert out_packing is not None  # Its sizes run over the same dim as the input's.
        self.packing = out_packing
        self.packing.in_use |= packing.in_use
        computer, stride = frames.computer, windows[0].stride

        def plan() -> tuple[Size, Array, Array]:
            starts = computer.cumsum(spans, 0) - spans
            size = computer.binary("maximum", computer.reduce("sum", spans, [0]), frames.width)
            size = int(size) if frames.known else computer.room_for(computer.as_size(size))
            places = _places(packing, starts), _places(self.packing, starts // stride)
            move = backend.from_numpy if frames.known else backend.to_device
            return size, move(places[0], device), move(places[1], device)

        # The layers of an encoder all ask for the same.
        size, inputs, self._outputs = frames.memo((windows[0], device), backend, plan)
        rows = arrange(source, (packing, *(window.dim for window in windows[1:]), channels))
        self.raw = backend.expand_axes(backend.scatter("sum", packing.without_filler(backend, rows), inputs, size), [0])

    @classmethod
    def of(cls, source: Tensor, windows: Sequence[Window], channels: Dim, products: int) -> PackedImages | None:
        """The packed form, if the first window runs along the only ragged dim and that makes the image smaller.

        Under a tracer it is taken to. ``products`` is the work for each frame, by which a padded input may be packed.
        """
        time = windows[0]
        packing = Packing.of(time.dim) if source.layout.ragged() == [time.dim] else None
        if packing is None or {*source.dims} != {packing.batch, *(window.dim for window in windows), channels}:
            return None
        if time.padding == "same" and time.stride > 1 and not get_switches().consistent_same_padding:
            return None
        frames, margins = packing.frames, time.margins(source.backend)
        if not all(isinstance(margin, int) for margin in margins):
            return None
        spans = (frames.computer.cast(frames.values, "int64") + (max(margins) + time.stride - 1)) // time.stride
        spans = spans * time.stride
        if frames.known and spans.sum() >= spans.size * frames.width:
            return None
        source = auto_packed(source, products)
        return cls(source, packing, windows, channels, spans) if source.layout.packing is packing else None

    def result(self, raw: Array, channels: tuple[Dim, ...], dims: Sequence[Dim], feature_dim: Dim | None) -> Tensor:
        """Wrap the real rows of a kernel's output."""
        raw = self.backend.take(self.backend.reshape(raw, self.backend.shape(raw)[1:]), self._outputs, 0)
        for axis, dim in enumerate(self.out_dims[1:], 1):
            raw = fit_width(self.backend, raw, axis, dim.width)
        return wrap(raw, Layout((*dims, *self.out_dims), (self.packing, *self.out_dims[1:], *channels), feature_dim))


def _places(packing: Packing, starts: Array) -> Array:
    """Where the rows of a packing are, if its sequences begin at ``starts``."""
    computer = packing.frames.computer
    sequences, frames = (packing.coordinates(dim, computer, computer.device(starts)) for dim in packing._parts())
    return computer.take(starts, sequences, 0) + frames
