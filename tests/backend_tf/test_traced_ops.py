"""Every op and module gives, in a graph that knows neither batch size nor lengths, what it gives eagerly."""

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

STORAGES = {"padded": Storage(junk=50.0, spare=1), "packed": Storage(junk=50.0, pack=tuple(FIELDS))}


def signature(arrays):
    specs = {}
    for name, array in arrays.items():
        axes = FIELDS[name].axes if name in FIELDS else ()
        sizes = [None if axis in LENGTHS else size for axis, size in zip(axes, array.shape[1:], strict=True)]
        specs[name] = tf.TensorSpec([None, *sizes], array.dtype)
    return specs


def objective(results):
    total = sl.zeros([])
    for result in (result for result in results if sl.is_float_dtype(result.dtype)):
        finite = sl.where(sl.is_finite(result), result, 0.0).copy_masked(0.0)
        total += sl.cast(sl.reduce_sum(sl.sin(finite + 0.5), axis=finite.dims), "float32")
    return total.raw_tensor


@pytest.mark.slow
@pytest.mark.parametrize("layout", STORAGES)
@pytest.mark.parametrize("title", [title for title, case in CASES.items() if not case.untraceable])
def test_one_trace_serves_every_batch(title, layout):
    case, storage = CASES[title], STORAGES[layout]
    (call, module), sequences = case.prepare(), draw_sequences(case.min_length)
    variables = [p.storage for p in module.parameters() if p.is_trained] if module else []

    def run(raws):
        sl.set_random_seed(3)
        with sl.switches_ctx(packing=bool(storage.pack)), tf.GradientTape() as tape:
            tape.watch(floats := [raws[name] for name in FLOATS])
            inputs = Inputs(raws, storage)
            results = call(inputs)
            total = objective(results)
        gradients = tape.gradient(total, floats + variables, unconnected_gradients="zero") if case.gradients else []
        return [export(result, inputs.batch) for result in results], list(map(tf.convert_to_tensor, gradients))

    graph = tf.function(run, autograph=False).get_concrete_function(signature(storage.arrays(sequences)))
    for batch in (sequences, sequences[2:], sequences[1:2]):
        raws = to_backend(storage.arrays(batch))
        (results, gradients), (eager_results, eager_gradients) = graph(raws), run(raws)
        for i, pair in enumerate(zip(results, eager_results, strict=True)):
            assert_same_entries(*(real_entries(x, len(batch)) for x in pair), f"result {i} of {len(batch)} sequences")
        for gradient, expected in zip(gradients, eager_gradients, strict=True):
            np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=1e-4, equal_nan=False)
