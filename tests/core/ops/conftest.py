import pytest

from tests.core.registry.inputs import Inputs, Storage, draw_sequences, to_backend


@pytest.fixture
def d(backend):
    """The registry's batch, with junk in its padding."""
    storage = Storage(junk=50.0)
    return Inputs(to_backend(storage.arrays(draw_sequences())), storage)
