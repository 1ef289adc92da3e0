"""Checkpoints in the format that every backend reads, when they are not as we write them."""

import json

import numpy as np
import pytest
import safetensors.numpy

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, DamagedFileError, Progress, read_safetensors, write_safetensors


def test_a_path_may_be_a_string(tmp_path):
    path = str(tmp_path / "model.safetensors")
    write_safetensors(path, Checkpoint({"weight": np.arange(3.0)}, Progress(2, 50, 0.5)))
    checkpoint = read_safetensors(path)
    assert checkpoint.arrays["weight"].tolist() == [0, 1, 2] and checkpoint.progress == Progress(2, 50, 0.5)


@pytest.mark.parametrize(
    "metadata", ["{", "[]", "[" * 100_000, '{"version": "1"}', '{"epoch": 1.5}', "1" * 5000], ids=lambda text: text[:20]
)
def test_malformed_metadata_is_damage(tmp_path, metadata):
    safetensors.numpy.save_file({"weight": np.ones(2)}, tmp_path / "model.safetensors", {"seqloom": metadata})
    with pytest.raises(DamagedFileError, match="its seqloom metadata"):
        read_safetensors(tmp_path / "model.safetensors")


def test_a_dtype_that_numpy_lacks_is_named(tmp_path):
    header = json.dumps({"weight": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}}).encode()
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(2))
    with pytest.raises(CheckpointError, match="holds 'weight' as F8_E4M3"):
        read_safetensors(tmp_path / "model.safetensors")
