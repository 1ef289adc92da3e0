"""The encoders and the decoder, against their formulas."""

import functools
import itertools

import numpy as np
import pytest

import seqloom as sl
from seqloom import models
from seqloom.errors import ArgumentError
from seqloom.models.encoder.e_branchformer import FeedForwardConvGated
from tests.core.nn import formulas
from tests.core.nn.support import FEATURE, HIDDEN, LABELS, Batch, assert_close, randomize, training, values

SMALL = {"num_layers": 2, "num_heads": 2}


def subsampler():
    return models.ConformerConvSubsample(FEATURE, out_dims=[3], filter_sizes=[3], strides=[(2, 1)], pool_sizes=[(1, 2)])


def subsampled(x, w):
    image = formulas.relu(formulas.conv(x[..., None], w / "input_layer.conv_layers.0", (2, 1)))
    return formulas.linear(np.maximum(image[:, ::2], image[:, 1::2]).reshape(len(image), -1), w / "input_projection")


def test_conformer(backend):
    encoder = models.ConformerEncoder(
        FEATURE,
        HIDDEN,
        input_layer=subsampler(),
        pos_enc=sl.sinusoidal_positional_encoding,
        conv_kernel_size=4,
        **SMALL,
    )
    batch, w, collected = Batch((7, 1, 4)), randomize(encoder), {}
    result, time = encoder(batch.x, in_spatial_dim=batch.time, collected_outputs=collected)
    rows = [subsampled(x, w) for x in batch.rows]
    rows = [x * 8**0.5 + formulas.absolute_encoding(np.arange(len(x)), 8) for x in rows]
    for key in "01":
        rows = [formulas.conformer_layer(x, w / f"layers.{key}") for x in rows]
        batch.assert_rows(collected[key], rows, time)
    assert result is collected["1"] and encoder.input_layer.downsample_factor == 2


def test_the_conformer_in_two_parts_with_e_branchformer_layers(backend):
    front = models.ConformerFrontend(FEATURE, HIDDEN, input_layer=subsampler(), input_embedding_scale=2.0)
    layer = sl.build_dict(models.EBranchformerLayer, cgmlp_ff_dim=4, cgmlp_conv_kernel=4)
    encoder = models.ConformerEncoderV2(HIDDEN, num_layers=1, num_heads=2, encoder_layer=layer)
    batch, front_w, w = Batch((7, 1, 4)), randomize(front), randomize(encoder)
    x, time = front(batch.x, in_spatial_dim=batch.time)
    expected = [formulas.e_branchformer_layer(2 * subsampled(x, front_w), w / "layers.0") for x in batch.rows]
    batch.assert_rows(encoder(x, spatial_dim=time), expected, time)


def test_gated_feed_forward_blocks(backend):
    batch, plain = Batch(), models.FeedForwardGated(FEATURE, gate_activation=sl.tanh)
    convolving = FeedForwardConvGated(FEATURE, kernel_size=3, gate_activation=sl.tanh, with_bias=False)
    w, conv_w = randomize(plain), randomize(convolving)
    assert w["linear_ff.weight"].shape == (6, 512) and [name for name in conv_w if "bias" in name] == ["norm.bias"]
    activation = formulas.gated(formulas.swish, np.tanh)
    batch.assert_rows(plain(batch.x), [formulas.feed_forward(x, w, activation) for x in batch.rows])
    expected = [formulas.conv_gated(x, conv_w, np.tanh) for x in batch.rows]
    batch.assert_rows(convolving(batch.x, spatial_dim=batch.time), expected)


@pytest.mark.parametrize("masked", [True, False])
def test_the_switch_for_the_conformers_batch_norm(masked):
    with sl.switches_ctx(conformer_norm_masking=masked):
        assert models.ConformerEncoderLayer(HIDDEN).conv_block.norm.use_mask is masked


@pytest.mark.parametrize("shared", [True, False])
def test_dropout_masks_are_shared_over_batch_and_time_by_default(backend, shared):
    with sl.switches_ctx(dropout_broadcast=shared):
        block = models.FeedForward(FEATURE, ff_dim=40, dropout=0.5)
    with training():
        result = values(block(sl.ones([sl.Dim(3, name="frames"), FEATURE])))
    assert np.allclose(result, result[0], atol=1e-3) == shared


@pytest.mark.parametrize("embed_dim", [None, FEATURE])
def test_transformer_encoder(backend, embed_dim):
    batch, encoder = Batch(), models.TransformerEncoder(LABELS, HIDDEN, embed_dim=embed_dim, **SMALL)
    w = randomize(encoder)
    expected = [formulas.transformer_layers(formulas.embedded(x, w, 8**0.5), w, causal=False) for x in batch.label_rows]
    batch.assert_rows(encoder(batch.labels, spatial_dim=batch.time), expected)


def test_without_an_embedding_only_the_decoder_scales_its_input(backend):
    batch, options = Batch(features=HIDDEN), {**SMALL, "pos_enc": None}
    encoder = models.TransformerEncoder(LABELS, HIDDEN, input_embedding=None, **options)
    decoder = models.TransformerDecoder(None, LABELS, HIDDEN, input_embedding=False, **options)
    encoder_w, w = randomize(encoder), randomize(decoder)
    expected = [formulas.transformer_layers(x, encoder_w, causal=False) for x in batch.rows]
    batch.assert_rows(encoder(batch.x, spatial_dim=batch.time), expected)
    logits, _ = decoder(batch.x, spatial_dim=batch.time, state=decoder.default_initial_state(batch_dims=[]))
    expected = [formulas.transformer_layers(x * 8**0.5, w, causal=True) @ w["logits.weight"] for x in batch.rows]
    batch.assert_rows(logits, expected)


def decoded(labels, memory, w, tied=True):
    x = formulas.transformer_layers(formulas.embedded(labels, w, 8**0.5 if tied else 1), w, memory=memory, causal=True)
    return x @ (w["input_embedding.weight"].T if tied else w["logits.weight"])


@pytest.mark.parametrize(("tied", "capacity"), [(True, None), (False, 6)])
def test_transformer_decoder(backend, tied, capacity):
    with sl.switches_ctx(decoder_ties_embedding=tied):
        decoder = models.TransformerDecoder(FEATURE, LABELS, HIDDEN, **SMALL)
    batch, w = Batch((4, 1, 3)), randomize(decoder)
    memory = Batch((2, 5, 3), batch=batch.batch, seed=1)
    expected = [decoded(*pair, w, tied) for pair in zip(batch.label_rows, memory.rows, strict=True)]
    encoder = decoder.transform_encoder(memory.x, axis=memory.time)
    state = decoder.default_initial_state(batch_dims=[batch.batch], capacity=capacity)
    whole = {"spatial_dim": batch.time, "state": state, "encoder": encoder}
    batch.assert_rows(decoder(batch.labels, **whole)[0], expected)
    batch.assert_rows(decoder(batch.labels, **whole | {"state": None})[0], expected)
    last, after = decoder(batch.labels, **whole, output_only_last_frame=True)
    assert_close(last, [logits[-1] for logits in expected])
    assert values(after.pos).tolist() == [4, 1, 3]
    steps = []
    for label in sl.unstack(batch.labels, axis=batch.time):
        logits, state = decoder(label, spatial_dim=sl.single_step_dim, state=state, encoder=encoder)
        steps.append(logits)
    batch.assert_rows(sl.stack(steps, out_dim=batch.time)[0], expected)


def test_a_beam_that_holds_every_prefix_finds_the_best_sequences(backend):
    decoder, memory = models.TransformerDecoder(FEATURE, LABELS, HIDDEN, num_layers=1, num_heads=2), Batch((2, 4))
    w, batch, beam = randomize(decoder), memory.batch, sl.Dim(1, name="beam")
    encoder = decoder.transform_encoder(memory.x, axis=memory.time)
    state = decoder.default_initial_state(batch_dims=[batch, beam])
    labels, scores, history = sl.zeros([batch, beam], sparse_dim=LABELS), sl.zeros([batch, beam]), []
    for size in (5, 25, 4):
        logits, state = decoder(labels, spatial_dim=sl.single_step_dim, state=state, encoder=encoder)
        candidates = scores + sl.log_softmax(logits, axis=LABELS)
        scores, (parents, labels), beam = sl.top_k(candidates, axis=[beam, LABELS], k=size)
        state, history = sl.nested.gather_nested((state, history), indices=parents)
        history.append(labels)
    found = np.stack([values(labels, batch, beam) for labels in history], -1)
    for n, x in enumerate(memory.rows):
        exhaustive = {
            path: formulas.log_softmax(decoded([0, *path[:-1]], x, w))[range(3), path].sum()
            for path in itertools.product(range(5), repeat=3)
        }
        best = sorted(exhaustive, key=exhaustive.get, reverse=True)[:4]
        assert list(map(tuple, found[n])) == best
        assert_close(values(scores, batch, beam)[n], [exhaustive[path] for path in best])


def test_layers_are_initialised_independently(backend):
    layers = models.TransformerEncoder(LABELS, HIDDEN, **SMALL).layers
    assert (values(layers[0].self_att.qkv.weight) != values(layers[1].self_att.qkv.weight)).all()


def test_a_decoder_and_its_layers_start_from_no_state(backend):
    batch = Batch(features=HIDDEN)
    decoder = models.TransformerDecoder(None, LABELS, HIDDEN, input_embedding=False, pos_enc=None, **SMALL)
    w, x = randomize(decoder), batch.x * 8**0.5
    expected = [formulas.transformer_layers(x * 8**0.5, w, causal=True) @ w["logits.weight"] for x in batch.rows]
    first, _ = decoder(sl.gather(batch.x, indices=0, axis=batch.time), spatial_dim=sl.single_step_dim, state=None)
    assert_close(first, [logits[0] for logits in expected])
    for layer in decoder.layers:
        x, _ = layer(x, spatial_dim=batch.time, state=None)
    batch.assert_rows(decoder.logits(decoder.final_layer_norm(x)), expected)


def test_an_encoder_takes_a_causal_attention(backend):
    options = {"layer_opts": {"self_att": sl.CausalSelfAttention}, **SMALL}
    batch, encoder = Batch(), models.TransformerEncoder(LABELS, HIDDEN, **options)
    w = randomize(encoder)
    expected = [formulas.transformer_layers(formulas.embedded(x, w, 8**0.5), w, causal=True) for x in batch.label_rows]
    batch.assert_rows(encoder(batch.labels, spatial_dim=batch.time), expected)


@pytest.mark.parametrize("bind", [functools.partial, sl.build_dict])
def test_a_parts_own_options_win_over_the_models(bind):
    parts = {"norm": bind(sl.RMSNorm, eps=0.5), "ff": bind(models.FeedForwardGated, ff_dim=3, dropout=0.25)}
    parts |= {"layer": bind(models.TransformerDecoderLayer, num_heads=4), "pos_enc": bind(LearnedPositions, limit=9)}
    decoder = models.TransformerDecoder(None, LABELS, HIDDEN, ff_dim=5, dropout=0.75, **SMALL, **parts)
    layer = decoder.layers[1]
    assert (layer.ff.linear_out.in_dim.dimension, layer.ff.dropout, layer.dropout) == (3, 0.25, 0.75)
    assert (layer.self_att.num_heads.dimension, layer.ff_layer_norm.eps) == (4, 0.5)
    assert values(dict(decoder.named_parameters())["pos_enc.table"]).shape == (9, 8)
    assert models.ConformerConvBlock(HIDDEN, kernel_size=3, norm=parts["norm"]).norm.eps == 0.5


class LearnedPositions(sl.Module):
    def __init__(self, feat_dim, limit):
        self.table = sl.Parameter([sl.Dim(limit), feat_dim])


def test_the_conformer_skips_an_input_layer_that_has_been_applied(backend):
    batch, encoder = Batch(), models.ConformerEncoder(FEATURE, HIDDEN, num_layers=0, input_layer=subsampler())
    w, (x, time) = randomize(encoder), encoder.input_layer(batch.x, in_spatial_dim=batch.time)
    batch.assert_rows(encoder(x, in_spatial_dim=time)[0], [subsampled(x, w) for x in batch.rows], time)


def test_mistakes_are_named():
    batch, decoder = Batch(), models.TransformerDecoder(FEATURE, LABELS, HIDDEN, **SMALL)
    with pytest.raises(ArgumentError, match="transform_encoder"):
        decoder(batch.labels, spatial_dim=batch.time, state=decoder.default_initial_state(batch_dims=[]))
    with pytest.raises(ArgumentError, match="no argument 'layer_options'"):
        models.TransformerDecoder(None, LABELS, HIDDEN, **SMALL, layer_options={})
    with pytest.raises(ArgumentError, match="share_embedding"):
        models.TransformerDecoder(None, LABELS, HIDDEN, **SMALL, embed_dim=4, share_embedding=True)
