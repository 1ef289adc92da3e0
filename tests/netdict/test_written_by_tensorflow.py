"""The reader against files that the installed TensorFlow writes."""

import numpy as np
import pytest

from seqloom.errors import CheckpointError
from seqloom_netdict import read_variables

tf = pytest.importorskip("tensorflow")

DTYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
DTYPES += ("float16", "float32", "float64", "complex64", "complex128")


def save(prefix, arrays, slices=None):
    slices = slices or [""] * len(arrays)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=list(arrays), shape_and_slices=slices, tensors=[*arrays.values()]
    )


def test_dtypes_shapes_and_shards(tmp_path):
    rng = np.random.RandomState(0)
    shards = [
        {dtype: (rng.rand(3, 5) * 100 - 1).clip(0).astype(dtype) for dtype in DTYPES},
        {"scalar": np.float32(2.5), "empty": np.zeros((0, 4), "float32"), "größe": rng.randn(301, 211)},
        # So many long names that the index has several blocks.
        {f"layer{i}/{'x' * 600}": np.int32([i]) for i in range(500)},
    ]
    for number, arrays in enumerate(shards):
        save(tmp_path / f"part{number}", arrays)
    save(tmp_path / "part3", {"narrow": tf.constant([1.5, -3.0], tf.bfloat16), "text": tf.constant(["no weight"])})
    parts = [str(tmp_path / f"part{number}") for number in range(4)]
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=str(tmp_path / "all"))
    assert len(list(tmp_path.glob("all.data-*-of-00004"))) == 4

    expected = shards[0] | shards[1] | shards[2] | {"narrow": np.float32([1.5, -3])}
    actual = read_variables(tmp_path / "all")
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


def test_an_object_checkpoint(tmp_path):
    prefix = tf.train.Checkpoint(weight=tf.Variable([1.0, 2.0])).write(str(tmp_path / "objects"))
    np.testing.assert_equal(read_variables(prefix), {"weight/.ATTRIBUTES/VARIABLE_VALUE": [1, 2]})


def test_a_partitioned_variable_is_refused(tmp_path):
    save(tmp_path / "sliced", {"w": np.ones((2, 3), "float32")}, ["4 3 0,2:-"])
    with pytest.raises(CheckpointError, match="partitioned"):
        read_variables(tmp_path / "sliced")
