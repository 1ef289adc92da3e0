"""Registers the NumPy backend, through the same hook as every other backend."""

from seqloom.backend import BackendSpec
from seqloom.plugins import hookimpl


@hookimpl
def seqloom_backend() -> BackendSpec:
    return BackendSpec(
        name="numpy",
        description="NumPy, for inference on the CPU",
        contract_version=1,
        backend_class="seqloom.backend.numpy_backend:NumpyBackend",
        array_modules=("numpy",),
    )
