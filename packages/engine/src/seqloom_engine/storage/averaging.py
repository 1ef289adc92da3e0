"""The mean of several checkpoints."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint
from seqloom_engine.storage.formats import read_weights


def average_checkpoints(paths: Sequence[Path]) -> Checkpoint:
    """Float weights are averaged in double precision. The others, and the progress, are those of the last file."""
    last = read_weights(paths[-1])
    shapes = {name: np.shape(array) for name, array in last.arrays.items()}
    sums = {name: array.astype("float64") for name, array in last.arrays.items() if np.asarray(array).dtype.kind == "f"}
    for path in paths[:-1]:
        arrays = read_weights(path).arrays
        for name in sorted(shapes.keys() | arrays.keys()):
            found, wanted = np.shape(arrays[name]) if name in arrays else "missing", shapes.get(name, "missing")
            if found != wanted:
                raise CheckpointError(
                    f"The checkpoints differ: {name} is {found} in {path}, but {wanted} in {paths[-1]}."
                )
        for name, total in sums.items():
            total += arrays[name]
    means = {name: np.asarray(total / len(paths), last.arrays[name].dtype) for name, total in sums.items()}
    return Checkpoint({**last.arrays, **means}, last.progress)
