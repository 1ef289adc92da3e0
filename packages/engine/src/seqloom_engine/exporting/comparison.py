"""Whether two runs of a step agree, wherever they are not padding."""

import math
from collections.abc import Iterator

import numpy as np

import seqloom as sl
from seqloom.tensor.axes import permute
from seqloom.training import FlatStep, Outputs
from seqloom.training.export import Arrays
from seqloom_datasets.arrays import Array


def differences(step: FlatStep, original: Outputs, got: Arrays) -> Iterator[tuple[str, float]]:
    """For each output and its lengths, the largest difference. It is relative where the original exceeds 1."""
    expected = step.name_outputs(original)
    for key, template in original.templates.items():
        name, lengths_names = step.output_names(key, template)
        sizes = {dim: (tuple(original.size_dims[dim]), expected[own]) for dim, own in lengths_names.items()}
        # The lengths come first, because if they differ, that is why the values do.
        dims_by_name = {own: sizes[dim][0] for dim, own in lengths_names.items()} | {name: template.dims}
        for own, dims in dims_by_name.items():
            real = [_real_entries(arrays[own], dims, sizes) for arrays in (expected, got)]
            yield own, _difference(*real)


def _real_entries(
    array: Array, dims: tuple[sl.Dim, ...], sizes: dict[sl.Dim, tuple[tuple[sl.Dim, ...], Array]]
) -> Array:
    """A vector. How much padding there is may differ between runs, so that is cut off first."""
    array = np.asarray(array)[tuple(slice(sizes[dim][1].max(initial=0) if dim in sizes else None) for dim in dims)]
    real = np.ones(array.shape, bool)
    grid: tuple[Array, ...] = np.indices(array.shape, sparse=True)
    for dim, places in zip(dims, grid, strict=True):
        if dim in sizes and set(sizes[dim][0]) <= set(dims):
            limits = permute(sl.get_backend("numpy"), np.asarray(sizes[dim][1]), sizes[dim][0], dims)
            real &= places < limits[tuple(map(slice, array.shape))]
    return array[real]


def _difference(expected: Array, got: Array) -> float:
    if got.shape != expected.shape:
        return math.inf
    differs = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
    if expected.dtype.kind not in "fc" or not np.isfinite([got[differs], expected[differs]]).all():
        return math.inf if differs.any() else 0.0
    return float((abs(got[differs] - expected[differs]) / np.maximum(abs(expected[differs]), 1)).max(initial=0))
