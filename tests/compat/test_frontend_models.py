"""Models written for ``returnn.frontend``, with weights from other programs."""

import runpy

import numpy as np
import pytest
from safetensors.numpy import load_file

import returnn.frontend as rf
from returnn.frontend.conversions.hf_llama import import_params_hf_llama_to_rf_transformer_decoder
from returnn.frontend.decoder.transformer import FeedForwardGated, TransformerDecoder
from seqloom.errors import CheckpointError
from seqloom.switches import set_switch_source
from tests.core.nn.stored_models import FOLDER, NAMES, assert_stored_outputs
from tests.core.nn.support import HIDDEN, LABELS, Batch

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


def llama(**options):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 5, "hidden_size": 8, "intermediate_size": 6, "num_hidden_layers": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_attention_heads=2, **options))
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def decoder(*, with_bias=False, **options):
    parts = {"norm": rf.RMSNorm, "ff": rf.build_dict(FeedForwardGated, ff_dim=6, with_bias=with_bias)}
    parts["layer_opts"] = {"self_att": rf.build_dict(rf.RotaryPosCausalSelfAttention, with_bias=with_bias)}
    defaults = {"num_layers": 2, "num_heads": 2, "pos_enc": None, "input_embedding_scale": 1, "share_embedding": False}
    return TransformerDecoder(None, LABELS, HIDDEN, **parts | defaults | options)


@pytest.mark.parametrize("elaborate", [False, True])
def test_an_imported_llama_gives_the_same_logits(backend, elaborate):
    extras = dict.fromkeys(["attention_bias", "mlp_bias", "tie_word_embeddings"], elaborate)
    original = llama(**extras, num_key_value_heads=1 if elaborate else 2, rms_norm_eps=0.1)
    batch, imported = Batch(), decoder(with_bias=elaborate, share_embedding=elaborate)
    import_params_hf_llama_to_rf_transformer_decoder(original, imported)
    logits, _ = imported(batch.labels, spatial_dim=batch.time, state=imported.default_initial_state(batch_dims=[]))
    batch.assert_rows(logits, [original(torch.tensor(row[None])).logits[0].detach() for row in batch.label_rows])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_embedding_scale": 2}, "input_embedding_scale=1"),
        ({"num_heads": 4}, "with 2 heads"),
        ({"share_embedding": True}, "share_embedding=False"),
        ({"with_bias": True}, r"layers.0.ff.linear_ff.bias is missing in Llama, but \(12,\)"),
    ],
)
def test_a_decoder_that_does_not_fit_is_refused(options, message):
    with pytest.raises(CheckpointError, match=message):
        import_params_hf_llama_to_rf_transformer_decoder(llama(), decoder(**options))
