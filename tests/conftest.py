"""Keeps tests from seeing each other's global state. The backend fixtures come from ``seqloom.testing.fixtures``."""

import pytest

import seqloom as sl
from seqloom.switches import set_switch_source


@pytest.fixture(autouse=True)
def _clean_state(request):
    # Importing `returnn` installs its switches for the whole process. Only its own tests should see them.
    source = None
    if "compat" in request.path.parts:
        from returnn._switches import current_switches as source
    set_switch_source(source)
    sl.select_backend("numpy")
    sl.set_default_device(None)
    sl.init_forward_step_run_ctx()
    sl.batch_dim.dyn_size_ext = None
    sl.batch_dim.reset_eager()
