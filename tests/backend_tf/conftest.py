import importlib.util

import pytest

import seqloom as sl

collect_ignore_glob = [] if importlib.util.find_spec("seqloom_tf") else ["test_*.py"]


@pytest.fixture(autouse=True)
def _on_tensorflow(device, _clean_state):
    sl.select_backend("tensorflow")
    sl.set_default_device(device)
    sl.set_random_seed(1)


@pytest.fixture
def toy(tmp_path, device):
    from tests.engine.toy import Toy

    return Toy(tmp_path, "tensorflow", device)
