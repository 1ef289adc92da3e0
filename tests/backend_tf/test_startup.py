"""Selecting the backend leaves Keras out. Whoever imports Keras, before or afterwards, gets all of it."""

import subprocess
import sys

import pytest

SELECT = """
import gc, sys
import seqloom as sl
sl.select_backend("tensorflow")
assert gc.isenabled()
"""
NO_KERAS = """
assert not [name for name in sys.modules if name.split(".")[0] == "keras"]
"""
SAVE = """
import keras, tensorflow as tf
root = tf.Module()
root.optimizer, root.weight = keras.optimizers.SGD(0.5, momentum=0.5), tf.Variable(3.0)
root.optimizer.build([root.weight])
root.step = tf.function(lambda: root.optimizer.apply([tf.constant(2.0)], [root.weight]), input_signature=[])
tf.saved_model.save(root, "saved")
"""
LOAD = """
import tensorflow as tf
loaded = tf.saved_model.load("saved")
loaded.step()
assert float(loaded.weight) == 3 - 0.5 * 2
"""
USE = """
from tensorflow.keras.layers import Dense
import keras.src.optimizers
assert tf.keras.optimizers.Adam is keras.src.optimizers.Adam and Dense(3)(tf.ones([1, 2])).shape == (1, 3)
"""


@pytest.mark.slow
def test_keras_works_before_and_after(tmp_path):
    for program in (SAVE + SELECT + USE, SELECT + NO_KERAS + LOAD + USE):
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
