"""A rank that has run out of data computes a filler, which must leave no trace in the model."""

import numpy as np
import pytest

from seqloom_engine.storage.formats import read_weights

CONFIG = """
import numpy as np
import seqloom as sl

time, features = sl.Dim(None, name="time"), sl.Dim(1)
extern_data = {"data": {"dims": [sl.batch_dim, time, features], "dtype": "float32"}}
train = {"class": "StaticDataset", "data": [{"data": np.array(x, "float32")[:, None]} for x in SEQUENCES]}
device, model, num_epochs, batch_size, optimizer, learning_rate = "cpu", "net", 1, 4, {"class": "sgd"}, 0.0

class Model(sl.Module):
    def __init__(self):
        self.gain = sl.Parameter([], initial=1.0)
        self.joint, self.own = (sl.BatchNorm(features, momentum=0.5, distributed=x) for x in (True, False))

get_model = Model

def train_step(model, extern_data):
    x = extern_data["data"] * model.gain
    (model.joint(x) * model.own(x)).mark_as_loss("any")
"""
# Rank 0 gets every other sequence, which make one batch. Those of rank 1 make two, the second of two sequences.
SEQUENCES = [[1], [2, 3, 4], [5], [6, 8], [3], [10, 20]]


@pytest.mark.parametrize("reduce_type", ["grad", "param"])
def test_running_statistics_leave_the_filler_out(launcher, tmp_path, reduce_type):
    if reduce_type == "param" and launcher.backend != "torch":
        pytest.skip("only torch has that reduce_type")
    (config := tmp_path / "config.py").write_text(CONFIG.replace("SEQUENCES", str(SEQUENCES)))
    launcher.run(tmp_path, {"distributed": {"reduce_type": reduce_type}}, ranks=2, config=str(config))
    (path,) = (path for path in tmp_path.glob("net.001.*") if len(path.suffixes) == 2)
    weights = read_weights(path).arrays
    first, second = np.mean([1, 5, 3, 2, 3, 4]), np.mean([6, 8, 10, 20])
    np.testing.assert_allclose(weights["joint.running_mean"], first / 4 + second / 2)
    np.testing.assert_allclose(weights["own.running_mean"], np.mean([1, 5, 3]) / 2)
