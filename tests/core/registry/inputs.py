"""The sequences that the registry's cases get, the ways to store them, and how to read the results."""

from dataclasses import dataclass

import numpy as np

import seqloom as sl
from seqloom.tensor import packed

FEATURE = sl.Dim(4, name="feature")
CLASSES = sl.Dim(5, name="classes")

LENGTHS = {"time": [6, 0, 1, 3], "other": [2, 3, 0, 1]}


@dataclass(frozen=True)
class Field:
    axes: tuple[str, ...]
    """Those after the batch."""
    dtype: str = "float32"
    below: int = CLASSES.dimension
    labels: bool = False


FIELDS = {
    "x": Field(("time", "feature")),
    "y": Field(("time", "feature")),
    "signal": Field(("time",)),
    "logits": Field(("time", "classes")),
    "memory": Field(("other", "feature")),
    "vector": Field(("feature",)),
    "labels": Field(("time",), "int32", labels=True),
    "targets": Field(("other",), "int32", CLASSES.dimension - 1, labels=True),  # The last class is free for a blank.
    "counts": Field(("time",), "int32", 3),
    "amount": Field((), "int32", 3),
    "mask": Field(("time",), "bool", 2),
}
FLOATS = [name for name, field in FIELDS.items() if field.dtype == "float32"]


def draw_sequences(min_length=0):
    """For each sequence, its array for each field."""
    rng, sequences = np.random.default_rng(7), []
    for time, other in zip(*LENGTHS.values(), strict=True):
        sizes = {"time": time + min_length, "other": other + min_length}
        sizes |= {dim.name: dim.dimension for dim in (FEATURE, CLASSES)}
        sequence = {}
        for name, field in FIELDS.items():
            shape = [sizes[axis] for axis in field.axes]
            values = rng.normal(size=shape) if name in FLOATS else rng.integers(field.below, size=shape)
            sequence[name] = values.astype(field.dtype)
        sequences.append(sequence)
    return sequences


@dataclass(frozen=True)
class Storage:
    """One way to hold a batch. None of them may change a result."""

    junk: float = 0.0
    """What the padding of floats holds. Unless that is 0, labels are out of range there, and masks are true."""
    spare: int = 0
    """Padding behind the longest sequence."""
    reverse_axes: bool = False
    rotate_dims: bool = False
    """Makes the order of the dims differ from that in memory."""
    pack: tuple[str, ...] = ()

    def arrays(self, sequences):
        """The padded array of each field, and the lengths."""
        arrays = {"time": [len(s["x"]) for s in sequences], "other": [len(s["memory"]) for s in sequences]}
        arrays = {name: np.array(lengths, "int32") for name, lengths in arrays.items()}
        for name, field in FIELDS.items():
            rows = [sequence[name] for sequence in sequences]
            if field.axes and field.axes[0] in LENGTHS:
                width, junk = max(map(len, rows)) + self.spare, self.junk if name in FLOATS else 99 * bool(self.junk)
                rows = [np.concatenate([row, np.full((width - len(row), *row.shape[1:]), junk)]) for row in rows]
            array = np.stack(rows).astype(field.dtype)
            arrays[name] = array.T.copy() if self.reverse_axes else array
        return arrays


class Inputs:
    """A batch: the dims ``batch``, ``time`` and ``other``, and a tensor for each of ``FIELDS``.

    ``time`` and ``other`` have a size per sequence. ``FEATURE`` and ``CLASSES`` are feature dims where they occur.
    """

    def __init__(self, raws, storage):
        self._raws, self._storage = raws, storage
        self.batch = sl.Dim(None, name="batch")
        for name, wide in (("time", "signal"), ("other", "targets")):
            dim = sl.Dim(sl.convert_to_tensor(raws[name], dims=[self.batch]), name=name)
            setattr(self, name, dim)
            getattr(self, wide)  # Wrapping an array tells its dims how wide they are.

    def __getattr__(self, name):
        field, storage = FIELDS[name], self._storage
        static = {"feature": FEATURE, "classes": CLASSES}
        dims = [self.batch, *(static.get(axis) or getattr(self, axis) for axis in field.axes)]
        tensor = sl.convert_to_tensor(
            self._raws[name],
            dims=dims[::-1] if storage.reverse_axes else dims,
            feature_dim=dims[-1] if dims[-1].is_static() else None,
            sparse_dim=CLASSES if field.labels else None,
        )
        if storage.rotate_dims:
            tensor = tensor.copy_transpose([*tensor.dims[1:], tensor.dims[0]])
        setattr(self, name, packed(tensor) if name in storage.pack else tensor)
        return getattr(self, name)


def to_backend(arrays):
    """NumPy arrays on the selected backend: the lengths on the host, and the rest on the default device."""
    backend, device = sl.get_backend(), sl.get_default_device()
    return {name: backend.from_numpy(array, "cpu" if name in LENGTHS else device) for name, array in arrays.items()}


def export(tensor, batch):
    """A result as raw arrays over the batch and then its dims by name: the values, and each of those dims' sizes."""
    dims = [batch, *sorted((dim for dim in tensor.dims if dim != batch), key=lambda dim: str(dim.name))]
    sizes = [dim.get_size_tensor().copy_compatible_to_dims_raw(dims) for dim in dims[1:]]
    return [tensor.copy_compatible_to_dims_raw(dims), *sizes]


def real_entries(exported, count):
    """From the result of ``export``: for each of ``count`` sequences, the sizes and the values without padding."""
    values, *sizes = map(sl.get_backend().to_numpy, exported)
    values = np.broadcast_to(values, (count, *values.shape[1:]))
    sizes = [np.broadcast_to(n, (count, *n.shape[1:])) for n in sizes]
    real = np.ones(values.shape, bool)
    for axis, n in enumerate(sizes, 1):
        assert n.max(initial=0) <= values.shape[axis], "an array is narrower than its dim's longest sequence"
        real &= np.indices(values.shape)[axis] < n
    return [([int(n[i].max(initial=0)) for n in sizes], values[i][real[i]]) for i in range(count)]


def assert_same_entries(got, expected, message):
    """Compare two results of ``real_entries``."""
    for i, ((sizes, values), (expected_sizes, expected_values)) in enumerate(zip(got, expected, strict=True)):
        place = f"{message}, sequence {i}"
        assert (sizes, values.dtype) == (expected_sizes, expected_values.dtype), place
        np.testing.assert_allclose(values, expected_values, rtol=2e-4, atol=2e-5, equal_nan=False, err_msg=place)
