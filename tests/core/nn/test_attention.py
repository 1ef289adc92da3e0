"""The attention modules and functions, and the position encodings."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, DimError
from tests.core.nn import formulas
from tests.core.nn.support import FEATURE, HIDDEN, Batch, assert_close, randomize, sizes, training, values

SIZES = {"key_dim_total": HIDDEN, "value_dim_total": FEATURE, "num_heads": 2}
LEARNED = {"learnable_pos_emb": True, "learnable_pos_emb_clipping": 2}
VARIANTS = {
    "plain": ("", None, {}),
    "rotary": ("RotaryPos", "rotary", {"with_bias": False}),
    "relative": ("RelPos", "relative", {}),
    "relative, bare": ("RelPos", "relative", {"with_linear_pos": False, "with_pos_bias": False}),
    "relative, learned and shared": ("RelPos", "relative", {**LEARNED, "separate_pos_emb_per_head": False}),
}


def self_attention(variant, *, causal, proj_dim=HIDDEN):
    """The module, and its formula."""
    prefix, positions, options = VARIANTS[variant]
    module = getattr(sl, f"{prefix}{'Causal' * causal}SelfAttention")(FEATURE, proj_dim, **SIZES, **options)
    w = randomize(module)
    return module, lambda x: formulas.self_attention(x, w, key_size=4, causal=causal, positions=positions)


@pytest.mark.parametrize("packing", [False, True])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_whole_sequences(backend, variant, causal, packing):
    batch, (module, formula) = Batch(), self_attention(variant, causal=causal, proj_dim=HIDDEN if packing else None)
    with sl.switches_ctx(packing=packing):
        result = module(batch.x, axis=batch.time)
    batch.assert_rows(result[0] if causal else result, map(formula, batch.rows))


@pytest.mark.parametrize("capacity", [None, 5])
@pytest.mark.parametrize("variant", VARIANTS)
def test_step_by_step_equals_the_whole_sequence(backend, variant, capacity):
    batch, (module, formula) = Batch((4, 4)), self_attention(variant, causal=True)
    state, results = module.default_initial_state(batch_dims=[batch.batch], capacity=capacity), []
    for frame in sl.unstack(batch.x, axis=batch.time):
        result, state = module(frame, axis=sl.single_step_dim, state=state)
        results.append(result)
    batch.assert_rows(sl.stack(results, out_dim=batch.time)[0], map(formula, batch.rows))
    assert (sizes(state.accum_axis), values(state.k_accum).shape) == (4, (2, capacity or 4, 2, 4))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_sequence_goes_on_where_each_prompt_ends(backend, variant):
    (module, formula), prompt = self_attention(variant, causal=True), Batch((3, 0, 1))
    more, last = (Batch(lengths, batch=prompt.batch, seed=sum(lengths)) for lengths in [(1, 2, 3), (1, 1, 1)])
    expected = [formula(np.concatenate(parts)) for parts in zip(prompt.rows, more.rows, last.rows, strict=True)]
    result, state = module(more.x, axis=more.time, state=module(prompt.x, axis=prompt.time)[1])
    more.assert_rows(result, [y[n:-1] for y, n in zip(expected, prompt.lengths, strict=True)])
    result, _ = module(sl.gather(last.x, indices=0, axis=last.time), axis=sl.single_step_dim, state=state)
    assert_close(result, [y[-1] for y in expected])


def test_where_padding_leaks_on_purpose_a_padded_query_gives_what_a_real_one_would(backend):
    batch, module = Batch((3, 2)), sl.SelfAttention(FEATURE, None, **SIZES)
    w = randomize(module)
    batch.padded[1, 2] = batch.padded[1, 0]
    with sl.switches_ctx(masked_ops=frozenset()):
        result = module(sl.convert_to_tensor(batch.padded, dims=batch.x.dims), axis=batch.time)
    expected = formulas.self_attention(batch.rows[1], w, key_size=4)[0]
    assert_close(values(result, *batch.x.dims)[1, 2], expected)


@pytest.mark.parametrize("packing", [False, True])
def test_grouped_queries_equal_heads_that_repeat_their_keys_and_values(backend, packing):
    totals = {"key_dim_total": 16, "value_dim_total": 12, "num_heads": 4}
    batch, module = Batch(), sl.GroupedQueryAttention(FEATURE, HIDDEN, **totals, num_kv_heads=2)
    w = randomize(module)
    queries, shared = np.split(w["qkv.weight"].reshape(6, 2, -1), [8], -1)
    w["qkv.weight"] = np.concatenate([queries.reshape(6, 4, 4), shared.repeat(2, 1)], -1).reshape(6, -1)
    with sl.switches_ctx(packing=packing):
        result, _ = module(batch.x, axis=batch.time)
    options = {"heads": 4, "key_size": 4, "causal": True, "positions": "rotary"}
    batch.assert_rows(result, [formulas.self_attention(x, w, **options) for x in batch.rows])


def test_grouped_queries_check_their_sizes():
    with pytest.raises(DimError, match=r"cannot divide 'heads'\(2\) into 3 groups"):
        sl.GroupedQueryAttention(FEATURE, None, **SIZES, num_kv_heads=3)
    with pytest.raises(ArgumentError, match="each pair of a head's 4 features"):
        sl.GroupedQueryAttention(FEATURE, None, **SIZES, num_kv_heads=1, rope_frequencies=[1.0])


def test_a_full_state_is_an_error():
    module, _ = self_attention("plain", causal=True)
    _, state = module(
        sl.ones([FEATURE]), sl.single_step_dim, state=module.default_initial_state(batch_dims=[], capacity=1)
    )
    with pytest.raises(DimError, match="higher capacity"):
        module(sl.ones([FEATURE]), sl.single_step_dim, state=state)


def test_cross_attention(backend):
    queries, module = Batch(), sl.CrossAttention(HIDDEN, FEATURE, FEATURE, **SIZES)
    w, memory = randomize(module), Batch((2, 6, 3), features=HIDDEN, batch=queries.batch, seed=1)
    result = module(queries.x, module.transform_encoder(memory.x, axis=memory.time))
    queries.assert_rows(
        result, [formulas.cross_attention(*pair, w) for pair in zip(queries.rows, memory.rows, strict=True)]
    )


@pytest.mark.parametrize("packing", [False, True])
def test_cross_attention_in_steps_and_then_for_whole_sequences(backend, packing):
    queries, module = Batch((2, 2, 2)), sl.CrossAttention(HIDDEN, FEATURE, FEATURE, **SIZES)
    w, memory = randomize(module), Batch((2, 6, 3), features=HIDDEN, batch=queries.batch, seed=1)
    expected = [formulas.cross_attention(*pair, w) for pair in zip(queries.rows, memory.rows, strict=True)]
    with sl.switches_ctx(packing=packing):
        encoder = module.transform_encoder(memory.x, axis=memory.time)
    with sl.get_backend().inference():
        for step, frame in enumerate(sl.unstack(queries.x, axis=queries.time)):
            assert_close(module(frame, encoder), [y[step] for y in expected])
    queries.assert_rows(module(queries.x, encoder), expected)


def test_heads_must_divide_the_sizes():
    with pytest.raises(DimError, match="into 3 heads"):
        sl.SelfAttention(FEATURE, None, **SIZES | {"num_heads": 3})


@pytest.mark.parametrize("causal", [False, True])
def test_dot_attention(backend, causal):
    keys = Batch()
    contents = sl.convert_to_tensor(Batch(features=HIDDEN, seed=1).padded, dims=[keys.batch, keys.time, HIDDEN])
    options = {"scale": 0.3, "causal_query_spatial_dim": keys.time if causal else None}
    result = sl.dot_attention(-keys.x, keys.x, contents, key_dim=FEATURE, axis=keys.time, **options)
    expected = []
    for x, v in zip(keys.rows, values(contents), strict=True):
        weights = np.exp(-0.3 * x @ x.T) * (np.tri(len(x)) if causal else 1)
        expected.append(weights / weights.sum(1, keepdims=True) @ v[: len(x)])
    keys.assert_rows(result, expected)


@pytest.mark.parametrize("shared", [False, True])
def test_attention_dropout_drops_weights(backend, shared):
    queries, keys, columns = sl.Dim(20, name="queries"), sl.Dim(50, name="keys"), sl.Dim(50, name="columns")
    identity = sl.convert_to_tensor(np.eye(50, dtype="float32"), dims=[keys, columns])
    q, k = sl.zeros([queries, FEATURE]), sl.zeros([keys, FEATURE])
    with training(), sl.switches_ctx(att_dropout_broadcast=shared):
        weights = values(sl.dot_attention(q, k, identity, key_dim=FEATURE, axis=keys, att_dropout=0.5))
    assert_close(weights, np.where(weights == 0, 0, 2 / 50))
    assert 0.25 < (weights == 0).mean() < 0.75
    assert ((weights == 0) == (weights[0] == 0)).all() == shared


def test_sinusoidal_encodings(backend):
    batch = Batch()
    offset = batch.time.get_size_tensor()
    encoded = sl.sinusoidal_positional_encoding(spatial_dim=batch.time, feat_dim=HIDDEN, offset=offset, base=50.0)
    batch.assert_rows(encoded, [formulas.absolute_encoding(n + np.arange(n), 8, 50.0) for n in batch.lengths])
    step = sl.sinusoidal_positional_encoding(spatial_dim=sl.single_step_dim, feat_dim=sl.Dim(7), offset=3)
    assert_close(step, [*formulas.absolute_encoding(3, 6), 0])
    encoded = sl.sinusoidal_encoding(batch.labels, feat_dim=HIDDEN)
    batch.assert_rows(encoded, [formulas.absolute_encoding(labels, 8) for labels in batch.label_rows])


@pytest.mark.parametrize(
    ("queries", "offset", "distances"),
    [(sl.Dim(2), 0, range(-1, 5)), (sl.Dim(2), 3, range(-4, 2)), (sl.single_step_dim, 0, range(-4, 1))],
)
def test_relative_encodings(backend, queries, offset, distances):
    where = {"query_spatial_dim": queries, "key_value_spatial_dim": sl.Dim(5), "query_offset": offset}
    encoded, dim = sl.relative_positional_encoding(**where, feat_dim=HIDDEN)
    assert encoded.dims == (dim, HIDDEN)
    assert_close(encoded, formulas.relative_encoding(np.array(distances), 8))
    for causal in (False, True):
        learned = sl.LearnedRelativePositionalEncoding(HIDDEN, clipping=2, causal=causal)
        table = randomize(learned)["pos_emb"]
        assert_close(learned(**where)[0], table[np.clip(distances, -2, 0 if causal else 2) + 2])
