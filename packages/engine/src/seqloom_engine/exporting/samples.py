"""Random batches to trace a step with, and to check its export on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

import seqloom as sl
from seqloom.backend.dtypes import is_float_dtype
from seqloom.training import Feed
from seqloom_datasets.arrays import Array


@dataclass(frozen=True)
class Sampler:
    """Draws some keys of ``templates``. The padding is random too, so that an export which reads it is noticed."""

    templates: sl.TensorDict
    keys: Collection[str]
    length: int
    """The most positions that a sequence gets."""
    signal_length: int
    """The same for a signal: an input with one float per position, such as a waveform."""

    def draw(self, shares: Sequence[float], spare: int = 0) -> Feed:
        """A batch with a sequence for each share of the most positions, and ``spare`` positions behind the longest."""
        widths: dict[sl.Dim, int] = {sl.batch_dim: len(shares)}
        sizes: dict[sl.Dim, Array] = {}
        dynamic = dict.fromkeys(dim for x in self.templates.data.values() for dim in x.dims[1:] if dim.is_dynamic())
        for number, dim in enumerate(dynamic):
            # No two dims agree, or a tracer might take them for one.
            most = (self.signal_length if dim in self.signal_dims() else self.length) * 0.85**number
            sizes[dim] = np.maximum(np.roll(shares, number) * most, 1).astype("int32")
            widths[dim] = int(sizes[dim].max()) + spare
        data, lengths = {}, {}
        for number, (key, template) in enumerate(self.templates.data.items()):
            if key in self.keys:
                shape = [widths.get(dim) or dim.width for dim in template.dims]
                data[key] = _values(template, shape, np.random.default_rng([number, *shape]))
                if len(shape) > 1 and template.dims[1] in sizes:
                    lengths[key] = sizes[template.dims[1]]
        return Feed(data, lengths)

    def signal_dims(self) -> list[sl.Dim]:
        return [
            x.dims[1]
            for x in self.templates.data.values()
            if is_float_dtype(x.dtype) and len(x.dims) > 1 and all(dim.dimension == 1 for dim in x.dims[2:])
        ]


def _values(template: sl.Tensor, shape: Sequence[int], rng: np.random.Generator) -> Array:
    if template.dtype == "string":
        return rng.integers(10**6, size=shape).astype(str)
    if is_float_dtype(template.dtype):
        return rng.normal(size=shape).astype(template.dtype)
    classes = template.sparse_dim.dimension if template.sparse_dim else None
    return rng.integers(classes or 2, size=shape).astype(template.dtype)
