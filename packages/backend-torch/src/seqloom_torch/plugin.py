"""Registers the torch backend. This module does not import torch."""

from seqloom.backend import BackendSpec
from seqloom.plugins import hookimpl


@hookimpl
def seqloom_backend() -> BackendSpec:
    return BackendSpec(
        name="torch",
        description="PyTorch, for training and inference on the CPU or CUDA",
        contract_version=1,
        backend_class="seqloom_torch.backend:TorchBackend",
        array_modules=("torch",),
    )
