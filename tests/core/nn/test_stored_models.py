"""With the weights of models that RETURNN saved, every backend gives the outputs that RETURNN computed."""

import pytest
from safetensors.numpy import load_file

import seqloom as sl
from seqloom import models
from tests.core.nn.stored_models import FOLDER, NAMES, assert_stored_outputs


def build(name):
    features, encoded, decoded, vocab = (sl.Dim(size) for size in (10, 16, 12, 11))
    small = {"num_layers": 2, "num_heads": 2}
    if name == "conformer":
        stages = {"out_dims": [3, 4, 5], "filter_sizes": [3] * 3, "strides": [1, (3, 1), (2, 1)]}
        subsample = models.ConformerConvSubsample(features, **stages, pool_sizes=[(1, 2)])
        return models.ConformerEncoder(features, encoded, input_layer=subsample, ff_dim=24, conv_kernel_size=4, **small)
    if name == "transformer_decoder":
        return models.TransformerDecoder(encoded, vocab, decoded, ff_dim=20, **small)
    if name == "rotary_lm":
        parts = {"pos_enc": None, "norm": sl.RMSNorm, "ff": models.FeedForwardGated, "ff_dim": 20}
        attention = sl.build_dict(sl.RotaryPosCausalSelfAttention, with_bias=False)
        return models.TransformerDecoder(None, vocab, decoded, **parts, layer_opts={"self_att": attention}, **small)
    return sl.LSTM(features, sl.Dim(6))


@pytest.mark.parametrize("packing", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_stored_model(backend, name, packing):
    model, weights = build(name), load_file(FOLDER / f"{name}.safetensors")
    parameters = dict(model.named_parameters(unique=False))
    assert parameters.keys() == weights.keys()
    for key, parameter in parameters.items():
        parameter.assign(weights[key])
    with sl.switches_ctx(packing=packing):
        assert_stored_outputs(name, model)
