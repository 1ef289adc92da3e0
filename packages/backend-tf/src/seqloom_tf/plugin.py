"""Registers the TensorFlow backend. This module does not import TensorFlow."""

import os
from collections.abc import Callable

from seqloom.backend import BackendSpec
from seqloom.plugins import hookimpl
from seqloom_tf import join_cluster


@hookimpl
def seqloom_backend() -> BackendSpec:
    return BackendSpec(
        name="tensorflow",
        description="TensorFlow, for training and inference on the CPU or CUDA",
        contract_version=1,
        backend_class="seqloom_tf.startup:TensorFlowBackend",
        array_modules=("tensorflow",),
        aliases=("tf", "tensorflow-net-dict"),
    )


@hookimpl
def seqloom_before_config() -> Callable[[], None] | None:
    return join_cluster if os.environ.get("TF_CONFIG") else None
