"""What the ops that align targets with frames have in common."""

import math
import warnings

import numpy as np

from seqloom.backend import Array
from seqloom.backend.dtypes import HALF_PRECISION
from seqloom.errors import ArgumentError
from seqloom.ops.checks import explain_labels, feature_dim_of, require_axes, require_integers
from seqloom.ops.support import as_floats, broadcast, sizes_like
from seqloom.tensor import Dim, Layout, Tensor, arrange, cast, fill_padding, wrap
from seqloom.tensor.axes import calling_op


def widened(x: Tensor) -> Tensor:
    """Floats of at least 32 bits."""
    return cast(x, "float32") if x.dtype in HALF_PRECISION else as_floats(x)


class Lattices:
    """Logits and targets as raw arrays, in which axis 0 stands for all the dims that the op does not run along."""

    def __init__(self, logits: Tensor, targets: Tensor, time: Dim, labels: Dim, *further: Dim) -> None:
        require_integers("targets", targets)
        require_axes("the tensor of targets", targets, labels)
        require_axes("the tensor of logits", logits, time, *further)
        self.backend, self.classes = logits.backend, feature_dim_of(logits)
        own = (time, *further, self.classes)
        self.dims = tuple(dict.fromkeys([*logits.remaining_dims(own), *targets.remaining_dims(labels)]))
        self.scores = self._flat(logits, *own)
        targets = fill_padding(cast(targets, "int32"), targets.dims, 0)
        # The extra label keeps that axis from being empty.
        self.labels = self.backend.pad(self._flat(targets, labels), 1, 0, 1)
        # Some kernels would read beyond the classes without a word.
        explain_labels(wrap(self.labels, Layout.padded((Dim(None), Dim(None)))), self.classes)
        self.lengths, self.label_lengths = (self._flat(sizes_like(dim, logits, "cpu")) for dim in (time, labels))

    def refuse_as_target(self, blank: int, *, only_warn: bool = False) -> None:
        """Raise or warn if the blank is among the targets, provided that they are on the host."""
        backend = self.backend
        labels = backend.host_values(self.labels) if backend.device(self.labels) == "cpu" else None
        if labels is None or (lengths := backend.host_values(self.label_lengths)) is None:
            return
        if (labels[np.arange(labels.shape[1]) < lengths[:, None]] == blank).any():
            message = f"{calling_op()} got targets with the label {blank}, which is the blank."
            message += " It needs a class of its own."
            if not only_warn:
                raise ArgumentError(message)
            warnings.warn(message, stacklevel=4)

    def result(self, raw: Array, *inner: Dim) -> Tensor:
        """An array ``[n, inner...]`` as a tensor."""
        shape = (*(dim.width for dim in self.dims), *self.backend.shape(raw)[1:])
        return wrap(self.backend.reshape(raw, shape), Layout.padded((*self.dims, *inner)))

    def _flat(self, x: Tensor, *inner: Dim) -> Array:
        backend, axes = self.backend, (*self.dims, *inner)
        raw = broadcast(backend, arrange(x, axes), axes, x.dims)
        return backend.reshape(raw, (math.prod(dim.width for dim in self.dims), *backend.shape(raw)[len(self.dims) :]))
