"""The registry's cases give the same results in a graph that was traced with unknown batch size and lengths."""

import numpy as np
import pytest
import tensorflow as tf

from tests.core.registry import CASES
from tests.core.registry.inputs import (
    FIELDS,
    LENGTHS,
    Inputs,
    Storage,
    assert_same_entries,
    draw_sequences,
    export,
    real_entries,
    to_backend,
)


def unknown_sizes(name, array):
    ragged = name in FIELDS and not LENGTHS.keys().isdisjoint(FIELDS[name].axes)
    return tf.TensorSpec([None] * (1 + ragged) + list(np.shape(array)[1 + ragged :]), array.dtype)


@pytest.mark.parametrize("title", [title for title, case in CASES.items() if not case.untraceable])
def test_traced_equals_eager(title):
    case, storage = CASES[title], Storage(junk=50.0, spare=1, pack=("y", "labels", "logits"))
    (call, _), sequences = case.prepare(), draw_sequences(case.min_length)

    def run(raws):
        inputs = Inputs(raws, storage)
        return [export(result, inputs.batch) for result in call(inputs)]

    signature = {name: unknown_sizes(name, array) for name, array in storage.arrays(sequences).items()}
    traced = tf.function(run, autograph=False).get_concrete_function(signature)
    # The second batch has only the shortest sequence, and no padding at all.
    for batch, stored in [(sequences, storage), (sequences[1:2], Storage())][: 1 if case.whole_batch else 2]:
        raws = to_backend(stored.arrays(batch))
        for i, (got, expected) in enumerate(zip(traced(raws), run(raws), strict=True)):
            assert_same_entries(real_entries(got, len(batch)), real_entries(expected, len(batch)), f"result {i}")
