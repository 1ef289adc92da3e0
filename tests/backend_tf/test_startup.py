"""Selecting the backend leaves Keras out, and the process as it was."""

import subprocess
import sys

import pytest

PROGRAM = """
import gc, sys
import seqloom as sl
sl.select_backend("tensorflow")
assert gc.isenabled() and not [name for name in sys.modules if name.split(".")[0] == "keras"]
import tensorflow as tf
from tensorflow.keras.layers import Dense
print(tf.keras.optimizers.Adam().name, Dense(3)(tf.ones([1, 2])).shape)
"""


@pytest.mark.slow
def test_keras_is_imported_only_when_it_is_used():
    result = subprocess.run([sys.executable, "-c", PROGRAM], check=True, stdout=subprocess.PIPE, text=True)
    assert result.stdout == "adam (1, 3)\n"
