"""The registry's cases give the same results in a graph that was traced with unknown batch size and lengths."""

import numpy as np
import pytest
import tensorflow as tf

import seqloom as sl
from tests.core.registry import CASES
from tests.core.registry.inputs import (
    FIELDS,
    FLOATS,
    LENGTHS,
    Inputs,
    Storage,
    assert_same_entries,
    draw_sequences,
    export,
    real_entries,
    to_backend,
)
from tests.core.test_padding_invariance import _objective

TRACEABLE = [title for title, case in CASES.items() if not case.untraceable]


def trace_with_unknown_sizes(function, arrays):
    signature = {}
    for name, array in arrays.items():
        unknown = 1 + (name in FIELDS and not LENGTHS.keys().isdisjoint(FIELDS[name].axes))
        signature[name] = tf.TensorSpec([None] * unknown + list(array.shape[unknown:]), array.dtype)
    return tf.function(function, autograph=False).get_concrete_function(signature)


@pytest.mark.parametrize("title", TRACEABLE)
def test_traced_equals_eager(title):
    case, storage = CASES[title], Storage(junk=50.0, spare=1, pack=("y", "labels", "logits"))
    (call, _), sequences = case.prepare(), draw_sequences(case.min_length)

    def run(raws):
        inputs = Inputs(raws, storage)
        return [export(result, inputs.batch) for result in call(inputs)]

    traced = trace_with_unknown_sizes(run, storage.arrays(sequences))
    # The second batch has only the shortest sequence, and no padding at all.
    for batch, stored in [(sequences, storage), (sequences[1:2], Storage())][: 1 if case.whole_batch else 2]:
        raws = to_backend(stored.arrays(batch))
        for i, (got, expected) in enumerate(zip(traced(raws), run(raws), strict=True)):
            assert_same_entries(real_entries(got, len(batch)), real_entries(expected, len(batch)), f"result {i}")


@pytest.mark.slow
@pytest.mark.parametrize("pack", [(), tuple(FIELDS)], ids=["padded", "packed"])
@pytest.mark.parametrize("title", [title for title in TRACEABLE if CASES[title].gradients])
def test_traced_gradients_equal_eager_ones(title, pack):
    case, storage = CASES[title], Storage(junk=50.0, pack=pack)
    (call, module), sequences = case.prepare(), draw_sequences(case.min_length)
    variables = [parameter.storage for parameter in module.parameters() if parameter.is_trained] if module else []

    def run(raws):
        sl.set_random_seed(3)
        with sl.switches_ctx(packing=bool(pack)), tf.GradientTape() as tape:
            tape.watch(floats := [raws[name] for name in FLOATS])
            total = _objective(call(Inputs(raws, storage))).raw_tensor
        return tape.gradient(total, floats + variables, unconnected_gradients="zero")

    traced = trace_with_unknown_sizes(run, storage.arrays(sequences))
    for batch in (sequences, sequences[1:2]):
        raws = to_backend(storage.arrays(batch))
        for got, expected in zip(traced(raws), run(raws), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4, equal_nan=False)
