"""Registers the TensorFlow backend. This module does not import TensorFlow."""

from seqloom.backend import BackendSpec
from seqloom.plugins import hookimpl


@hookimpl
def seqloom_backend() -> BackendSpec:
    return BackendSpec(
        name="tensorflow",
        description="TensorFlow, for training and inference on the CPU or CUDA",
        contract_version=1,
        backend_class="seqloom_tf.kernels:TensorFlowBackend",
        array_modules=("tensorflow",),
        aliases=("tf", "tensorflow-net-dict"),
    )
