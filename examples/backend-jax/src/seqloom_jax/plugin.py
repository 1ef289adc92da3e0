"""Registers the JAX backend. This module does not import JAX."""

from seqloom.backend import BackendSpec
from seqloom.plugins import hookimpl


@hookimpl
def seqloom_backend() -> BackendSpec:
    return BackendSpec(
        name="jax",
        description="JAX, for training and inference on the CPU",
        contract_version=1,
        backend_class="seqloom_jax.backend:JaxBackend",
        array_modules=("jax", "jaxlib"),
    )
