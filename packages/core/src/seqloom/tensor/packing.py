"""Storage without padding."""

from __future__ import annotations

import math

from seqloom.backend import Array, Backend, Scalar, Size
from seqloom.tensor.axes import axis_of, permute
from seqloom.tensor.dim import Dim
from seqloom.tensor.lengths import Lengths


class Packing(Dim):
    """An axis of a storage layout that holds the real frames of ``time``, one sequence of ``batch`` after the other.

    It belongs to one step's lengths, so a packed tensor stays readable after its dims have been filled again.

    A tracer may ask for filler rows behind the real ones. They repeat the first row, and whatever combines rows has to
    leave them out.
    """

    def __init__(self, time: Dim, lengths: Lengths) -> None:
        super().__init__(None, name=f"packed {time.name}")
        (self.batch,) = lengths.dims
        self.time = time
        self.frames = lengths
        self.in_use = False
        """Whether ``packing = "auto"`` has chosen it. From then on even small layers pack, to fit the others."""

    @classmethod
    def of(cls, time: Dim) -> Packing | None:
        """The packing for the current sizes of ``time``, if these run over exactly one dim, which has no padding."""
        lengths = time._lengths()
        if lengths is None or len(lengths.dims) != 1 or lengths.dims[0].need_masking():
            return None
        if time not in lengths.packings:
            lengths.packings[time] = cls(time, lengths)
        return lengths.packings[time]

    def _parts(self) -> tuple[Dim, Dim]:
        """The two dims that it stands for."""
        return self.batch, self.time

    @property
    def width(self) -> Size:
        """The number of rows."""
        return self.frames.total if self.frames.known else self._rows(self.frames)[2]

    @property
    def real_rows(self) -> Size:
        """The number of rows without the filler."""
        return self.frames.total if self.frames.known else self._rows(self.frames)[1]

    @property
    def has_filler(self) -> bool:
        return not self.frames.known and self.width is not self.real_rows

    @staticmethod
    def _rows(frames: Lengths) -> tuple[Array, Size, Size]:
        """Each row's place in the padded ``[batch * width]`` by ``frames.computer``, ``real_rows`` and ``width``."""
        computer = frames.computer

        def find() -> tuple[Array, Size, Size]:
            mask = frames.real_positions()
            places = computer.nonzero(computer.reshape(mask, [math.prod(computer.shape(mask))]))
            room = computer.room_for(count := computer.shape(places)[0])
            if room is not count:  # Place 0 is padding if the first sequence is empty, and padding may hold NaN.
                places = computer.pad(places, 0, 0, room - count)
                places = computer.binary("maximum", places, computer.slice(places, 0, 0, 1))
            return places, count, room

        rows: tuple[Array, Size, Size] = frames.memo("rows", computer, find)
        return rows

    def without_filler(self, backend: Backend, raw: Array, value: Scalar = 0) -> Array:
        """``[rows, ...]`` with ``value`` in the filler, which then gets no gradient either."""
        if not self.has_filler:
            return raw
        frames = self.frames

        def find() -> Array:
            rows = backend.arange(self.width, "int32", backend.device(frames.values))
            return backend.binary("less", rows, backend.reduce("sum", frames.values, [0]))

        real = frames.array("real rows", backend, backend.device(raw), find)
        return backend.where(backend.expand_axes(real, range(1, len(backend.shape(raw)))), raw, value)

    def positions(self, backend: Backend, device: str, width: Size | None = None) -> Array:
        """For each row, its place in ``[batch * width]``."""
        frames = self.frames if width is None else self.frames.at_width(width, self.time)
        return frames.array("positions", backend, device, lambda: self._rows(frames)[0])

    def offsets(self, backend: Backend, device: str) -> Array:
        """Each sequence's first row, and then the end of the last, as int32."""
        computer, sizes = self.frames.computer, self.frames.values
        return self.frames.array("offsets", backend, device, lambda: computer.pad(computer.cumsum(sizes, 0), 0, 1, 0))

    def coordinates(self, dim: Dim, backend: Backend, device: str) -> Array:
        """For each row, its index in ``dim``, which is the batch or the time."""
        frames, op = self.frames, "mod" if dim == self.time else "floordiv"

        def compute() -> Array:
            computer, positions = frames.computer, self._rows(frames)[0]
            width = computer.full((), frames.width, "int64", computer.device(positions))
            return computer.binary(op, positions, width)

        return frames.array(op, backend, device, compute)

    def pack(self, backend: Backend, raw: Array, axes: tuple[Dim, ...]) -> tuple[Array, tuple[Dim, ...]]:
        """Index a padded array by row, along whichever of batch and time it has. Returns it with its new axes."""
        own = [dim for dim in (self.batch, self.time) if dim in axes]
        if not own:
            return raw, axes
        device = backend.device(raw)
        if len(own) == 1:
            axis = axis_of(axes, own[0])
            rows = backend.take(raw, self.coordinates(own[0], backend, device), axis)
            return rows, (*axes[:axis], self, *axes[axis + 1 :])
        rest = tuple(dim for dim in axes if dim not in own)
        raw = permute(backend, raw, axes, (*own, *rest))
        count, width, *others = backend.shape(raw)
        self.frames.require_count(self.time, 0, count)
        flat = backend.reshape(raw, (count * width, *others))
        return backend.take(flat, self.positions(backend, device, width), 0), (self, *rest)

    def unpack(self, backend: Backend, raw: Array) -> Array:
        """Turn ``[rows, ...]`` into ``[batch, time, ...]`` with zeros in the padding."""
        count, width = self.frames.computer.shape(self.frames.values)[0], self.frames.width
        raw = self.without_filler(backend, raw)
        flat = backend.scatter("sum", raw, self.positions(backend, backend.device(raw)), count * width)
        return backend.reshape(flat, (count, width, *backend.shape(raw)[1:]))
