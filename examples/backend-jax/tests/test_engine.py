"""The plugin through the ``seqloom`` command. The conformance suite tests the rest."""

import subprocess
import sys
from pathlib import Path

from seqloom_engine.rates.file import read_rate_file

CONFIG = Path(__file__).parents[2] / "12ax.py"


def seqloom(*arguments, folder=None):
    command = [sys.executable, "-m", "seqloom_engine", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_it_is_listed():
    listed = dict(line.split(maxsplit=1) for line in seqloom("backends", "--check").stdout.splitlines())
    assert listed["jax"] == "JAX, for training and inference on the CPU (trains)"


def test_it_learns_the_12ax_task_and_numpy_can_use_the_weights(tmp_path):
    """Always answering "no mark" is wrong for about 12% of the frames."""
    training = seqloom("train", CONFIG, "++backend", "jax", folder=tmp_path)
    assert training.returncode == 0, training.stderr
    assert read_rate_file(tmp_path / "out/12ax/epoch.learning_rates")[3].scores["dev_loss_error"] < 0.02
    printed = seqloom("forward", CONFIG, "++backend", "numpy", folder=tmp_path).stdout
    assert "^" in printed


def test_an_optimizer_that_it_lacks_is_refused(tmp_path):
    result = seqloom("train", CONFIG, "++backend", "jax", "++optimizer", "{'class': 'radam'}", folder=tmp_path)
    assert result.returncode != 0
    assert "only the optimizers ['sgd', 'adam', 'adamw']" in result.stderr
