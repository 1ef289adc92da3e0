"""A standard decoder's steps on raw arrays give what its modules give, and other decoders keep their own code."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.models.decoder.transformer import FeedForwardGated, TransformerDecoder
from tests.core.nn.support import FEATURE, values
from tests.core.search.support import (
    END,
    START,
    assert_ranks,
    assert_same,
    decoder_score,
    enumerated,
    listed,
    per_sequence,
    prompts,
    ragged,
    tiny_decoder,
)

BATCH = sl.Dim(3, name="batch")


class ThroughModules(sl.search.DecoderScorer):
    pass


@pytest.fixture
def calls(backend, device, monkeypatch):
    """The calls of any TransformerDecoder."""
    if sl.get_backend().host_view(sl.zeros([BATCH]).raw_tensor) is None:
        pytest.skip(f"{backend} on {device} has no arrays that NumPy can write to")
    made, call = [], TransformerDecoder.__call__
    monkeypatch.setattr(TransformerDecoder, "__call__", lambda *args, **kwargs: made.append(1) or call(*args, **kwargs))
    return made


def searches(decoder, kind):
    """Long enough for the cache to be rearranged, with sequences that drop out, one of them without frames."""
    encoder = {}
    if decoder.encoder_dim is not None:
        frames = [np.random.default_rng(n).normal(size=(n, 6)) for n in (5, 0, 2)]
        encoder["encoded"], encoder["spatial_dim"] = ragged(frames, BATCH, FEATURE)
    options = {"batch_dims": [BATCH], "max_length": per_sequence([6, 24, 13], BATCH)}
    endless, ending = (kind(decoder, **encoder, start_label=START, end_label=end) for end in (None, END))
    prompt = prompts([[0, 1], [1], [0, 0, 1]], BATCH)
    return [
        *listed(sl.search.beam_search(endless, beam_size=4, n_best=4, prompt=prompt, **options)),
        *listed(sl.search.sample(ending, seed=per_sequence([0, 1, 2], BATCH), num_samples=3, temperature=3, **options)),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"encoder_dim": FEATURE, "num_layers": 2, "share_embedding": True, "logits_with_bias": True},
        {"norm": sl.RMSNorm, "ff": FeedForwardGated, "embed_dim": 4, "input_embedding_scale": 0.5},
        {"pos_enc": None, "ff_activation": sl.gelu, "layer_opts": {"self_att_opts": {"key_dim_total": 6}}},
    ],
)
def test_the_steps_equal_the_modules(calls, options):
    decoder = tiny_decoder(**options)
    found = searches(decoder, sl.search.DecoderScorer)
    assert len(calls) == 2
    for hypotheses, expected in zip(found, searches(decoder, ThroughModules), strict=True):
        assert_same(hypotheses, expected)
    assert len(calls) > 26


def sharpen_attention(layer):
    forward_qkv = layer.self_att.forward_qkv
    layer.self_att.forward_qkv = lambda x: [3 * part for part in forward_qkv(x)]


def gate_and_parametrize(layer):
    half, ff = sl.Dim(4, name="half"), layer.ff
    ff.activation = lambda x: sl.mul(*sl.split(sl.tanh(x), axis=ff.linear_ff.out_dim, out_dims=[half, half]))
    ff.linear_out = sl.register_parametrization(sl.Linear(half, ff.out_dim), "weight", lambda weight: 2 * weight)


@pytest.mark.parametrize("change", [sharpen_attention, gate_and_parametrize])
def test_what_is_changed_in_a_built_decoder_counts_in_every_step(calls, change):
    decoder = tiny_decoder()
    change(decoder.layers[0])
    scorer = sl.search.DecoderScorer(decoder, start_label=START, end_label=END)
    found = sl.search.beam_search(scorer, batch_dims=[BATCH], beam_size=20, n_best=20, max_length=3)
    assert_ranks(listed(found)[0], enumerated(decoder_score(decoder, 3), 3))


def test_mixed_precision_keeps_to_the_modules(calls, backend):
    if backend == "numpy":
        pytest.skip("NumPy has no mixed precision")
    scorer = sl.search.DecoderScorer(tiny_decoder(), start_label=START, end_label=None)
    options = {"batch_dims": [BATCH], "beam_size": 27, "max_length": 3}
    with sl.get_backend().mixed_precision("bfloat16"):
        rough = sl.search.beam_search(scorer, **options)
    assert len(calls) == 3
    np.testing.assert_allclose(values(rough.scores), values(sl.search.beam_search(scorer, **options).scores), atol=0.1)


@pytest.mark.parametrize("path", ["", "layers.0", "layers.0.cross_att", "layers.0.ff", "layers.0.self_att.qkv"])
def test_a_hook_sees_every_step(calls, path):
    decoder, seen = tiny_decoder(FEATURE), []
    dict(decoder.named_modules())[path].register_forward_hook(lambda *_: seen.append(1))
    encoded, time = ragged([np.ones((2, 6))] * 3, BATCH, FEATURE)
    scorer = sl.search.DecoderScorer(decoder, encoded, spatial_dim=time, start_label=START, end_label=None)
    sl.search.beam_search(scorer, batch_dims=[BATCH], beam_size=2, max_length=4)
    assert len(seen) == 4
