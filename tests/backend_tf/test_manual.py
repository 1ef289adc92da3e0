"""The example in docs/tensorflow.md."""

import numpy as np

from tests.manual import run_examples


def test_gradients_in_a_function_of_one_s_own():
    names = run_examples("docs/tensorflow.md")
    frames, weight = np.random.default_rng(0).normal(size=(2, 3, 80)).astype("float32"), names["model"].weight
    (gradient,) = names["gradients"](frames, np.array([3, 1], "int32"))
    real = np.concatenate([frames[0], frames[1, :1]])
    np.testing.assert_allclose(gradient, 2 * real.T @ real @ weight.raw_tensor.numpy() / len(real), atol=1e-4)
