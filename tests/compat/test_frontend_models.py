"""Models written for ``returnn.frontend``, with weights from other programs."""

import runpy

import numpy as np
import pytest
from safetensors.numpy import load_file

import returnn.frontend as rf
import seqloom
from seqloom.switches import set_switch_source
from tests.core.nn.stored_models import FOLDER, NAMES, assert_stored_outputs

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("name", NAMES)
def test_returnn_checkpoints_give_returnn_outputs(name, device):
    from returnn.torch.frontend.bridge import rf_module_to_pt_module

    set_switch_source(None)  # The newest behaviour, which the checkpoints were made with.
    rf.select_backend_torch()
    rf.set_default_device(device)
    model = runpy.run_path(FOLDER / "tiny_models.py")[name]()
    weights = torch.load(FOLDER / f"{name}.001.pt", weights_only=True)["model"]
    rf_module_to_pt_module(model).load_state_dict(weights)
    assert_stored_outputs(name, model)
    np.testing.assert_equal(load_file(FOLDER / f"{name}.safetensors"), {k: x.numpy() for k, x in weights.items()})


def test_llama_is_imported_under_returnns_names():
    from returnn.frontend.conversions import hf_llama

    assert hf_llama.import_params_hf_llama_to_rf_transformer_decoder is (
        seqloom.conversions.hf_llama.import_params_hf_llama_to_rf_transformer_decoder
    )
