"""Branches, loops and tensor arrays, run eagerly and in a TensorFlow graph whose sizes are unknown."""

import numpy as np
import pytest

import seqloom as sl
from seqloom import models
from seqloom.errors import ArgumentError, DimError, DTypeError
from tests.core.nn.support import FEATURE, HIDDEN, LABELS, Batch, assert_close, gradients, randomize, values

LENGTHS = [3, 0, 2]
X = np.arange(1, 10, dtype="float32").reshape(3, 3)


@pytest.fixture(params=["eager", "traced"])
def run(request, backend):
    """Calls ``function(x, batch, time)`` on X, and gives its tensors as arrays with zeros in the padding."""
    if request.param == "traced" and backend != "tensorflow":
        pytest.skip("only TensorFlow traces loops")

    def call(function):
        def on_arrays(raw, lengths):
            batch = sl.Dim(None, name="batch")
            time = sl.Dim(sl.convert_to_tensor(lengths, dims=[batch]), name="time")
            results = function(sl.convert_to_tensor(raw, dims=[batch, time]), batch, time)
            return [(y.get_size_tensor() if isinstance(y, sl.Dim) else y.copy_masked(0)).raw_tensor for y in results]

        if request.param == "traced":
            import tensorflow as tf

            signature = [tf.TensorSpec([None, None]), tf.TensorSpec([None], "int32")]
            on_arrays = tf.function(on_arrays, input_signature=signature, autograph=False)
        own = sl.get_backend()
        arrays = own.from_numpy(X, sl.get_default_device()), own.from_numpy(np.array(LENGTHS, "int32"), "cpu")
        return [own.to_numpy(raw).tolist() for raw in on_arrays(*arrays)]

    return call


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(20, [[[2, 3], [0, 0], [8, 0]], [2, 0, 1]]), (21, [[[-1, -2, -3], [0, 0, 0], [-7, -8, 0]], LENGTHS])],
)
def test_cond_may_give_other_dims(run, limit, expected):
    def function(x, batch, time):
        total = sl.reduce_sum(x, axis=x.dims)
        return sl.cond(total > limit, lambda: sl.slice(x, axis=time, start=1), lambda: (-x, time))

    assert run(function) == expected


@pytest.mark.parametrize(("limit", "expected"), [(0, 1), (9, 0)])
def test_only_the_chosen_branch_has_effects(run, limit, expected):
    counter = sl.Parameter([], auxiliary=True)

    def function(x, batch, time):
        sl.cond(sl.reduce_max(x, axis=x.dims) > limit, lambda: counter.assign_add(1), lambda: None)
        return [sl.cond(counter > 0, lambda: counter + 0, lambda: counter * 0)]

    assert run(function) == [expected]


def test_cond_calls_one_branch():
    assert sl.cond(False, lambda: 1 / 0, lambda: "other") == "other"
    with pytest.raises(DimError, match="scalar condition"):
        sl.cond(sl.ones([FEATURE]) > 0, list, list)
    with sl.control_flow_ctx(), pytest.raises(ArgumentError, match="only None"), sl.control_flow_ctx("loop"):
        pass


def test_while_loop_with_a_growing_dim(run):
    def function(x, batch, time):
        def body(state):
            frame = sl.reduce_sum(state.x, axis=state.dim)
            x, dim = sl.cum_concat_step(frame, prev_accum=state.x, axis=state.dim)
            return sl.State(x=x, dim=dim, totals=state.totals.push_back(frame), steps=state.steps + 1)

        first = sl.State(x=x, dim=time, totals=sl.TensorArray(sl.Tensor("total", [batch], "float32")), steps=0)
        last = sl.while_loop(lambda state: sl.reduce_max(state.x, axis=state.x.dims) < 20, body, first)
        return last.x, last.dim, last.totals.stack(axis=sl.Dim(None)), last.totals[-1], sl.convert_to_tensor(last.steps)

    grown = [[1, 2, 3, 6, 12], [0] * 5, [7, 8, 15, 30, 0]]
    assert run(function) == [grown, [5, 2, 4], [[6, 0, 15], [12, 0, 30]], [12, 0, 30], 2]


def test_scan_stops_each_state_at_its_end(run):
    def function(x, batch, time):
        def body(frame, state):
            total = state["total"] + frame["x"]
            return [total, None], {"total": total, "steps": state["steps"] + 1}

        first = {"total": sl.ones([batch]), "steps": sl.zeros([])}
        templates = [first["total"].copy_template(), None]
        (totals, _), last, dim = sl.scan(spatial_dim=time, xs={"x": x}, ys=templates, initial=first, body=body)
        assert dim is time and totals.dims == (time, batch)
        return totals, last["total"], last["steps"]

    assert run(function) == [[[2, 0, 8], [4, 0, 16], [7, 0, 0]], [7, 1, 16], 3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[[0, 0, 0], [1, 0, 1], [2, 0, 0]], [2, 0, 1], [3, 0, 2]]),
        ({"max_seq_len": 1}, [[[0, 0, 0]], [1, 0, 1], [1, 0, 1]]),
        ({"cond_before_body": False}, [[[0, 0, 0], [1, 0, 1], [2, 0, 0]], [2, 0, 1], [3, 1, 2]]),
    ],
)
def test_scan_until_a_condition_fails(run, options, expected):
    def function(x, batch, time):
        limits, first = time.get_size_tensor(device=x.device), sl.zeros([batch], dtype="int32")
        return sl.scan(
            cond_dims=[batch],
            cond=lambda _, count: count < limits,
            body=lambda _, count: (count, count + 1),
            initial=first,
            ys=first.copy_template(),
            **options,
        )

    assert run(function) == expected


def test_scan_can_leave_its_outputs_unstacked():
    batch = Batch()
    frame = sl.Tensor("frame", [batch.batch, FEATURE], "float32")
    options = {"xs": batch.x, "ys": frame, "body": lambda x, state: (-x, state)}
    frames, _, _ = sl.scan(spatial_dim=batch.time, return_tensor_arrays=True, **options)
    assert_close([values(frame) for frame in frames], -batch.padded.swapaxes(0, 1))
    with pytest.raises(ArgumentError, match="either a spatial_dim"):
        sl.scan(spatial_dim=batch.time, max_seq_len=2, **options)


def test_gradients_flow_through_scan(backend, run):
    if sl.get_backend().trainer_class() is None:
        pytest.skip("it has no gradients")

    def function(x, batch, time):
        def product(arrays):
            xs = sl.convert_to_tensor(arrays[0], dims=x.dims)
            _, last, _ = sl.scan(spatial_dim=time, xs=xs, initial=sl.ones([batch]), body=lambda x, p: (None, p * x))
            return sl.reduce_sum(last, axis=batch).raw_tensor

        return [sl.convert_to_tensor(x.backend.gradients(product, [x.raw_tensor])[0], dims=x.dims)]

    assert run(function) == [[[6, 3, 2], [0, 0, 0], [8, 7, 0]]]


def test_tensor_arrays_never_change(run):
    def function(x, batch, time):
        frames = sl.TensorArray.unstack(x, axis=time)
        longer, index = frames.push_back(frames[0] * 10), sl.convert_to_tensor(-2)
        return frames.stack(axis=time), frames[index], longer[-1], frames[-1]

    assert run(function) == [[[1, 0, 7], [2, 0, 8], [3, 0, 0]], [2, 5, 8], [10, 40, 70], [3, 6, 9]]


@pytest.mark.parametrize("capacity", [None, 4])
def test_a_beam_search_in_a_loop_equals_the_unrolled_one(run, capacity):
    decoder = models.TransformerDecoder(None, LABELS, HIDDEN, num_layers=1, num_heads=2)
    randomize(decoder)

    def search(loop, batch, time):
        def step(carried):
            count, beam, labels, scores, state = carried
            logits, state = decoder(labels, spatial_dim=sl.single_step_dim, state=state)
            candidates = scores + sl.log_softmax(logits, axis=LABELS)
            scores, (parents, labels), beam = sl.top_k(candidates, axis=[beam, LABELS], k=3)
            return count + 1, beam, sl.cast(labels, "int32"), scores, sl.nested.gather_nested(state, indices=parents)

        beam = sl.Dim(1, name="beam")
        scores = sl.zeros([batch, beam])
        labels = sl.set_sparse_dim(sl.expand_dim(time.get_size_tensor(device=scores.device), beam), LABELS)
        state = decoder.default_initial_state(batch_dims=[batch, beam], capacity=capacity)
        return loop(step, (0, beam, labels, scores, state))[2:4]

    looped = run(lambda x, *dims: search(lambda *rest: sl.while_loop(lambda carried: carried[0] < 3, *rest), *dims))
    unrolled = run(lambda x, *dims: search(lambda step, first: step(step(step(first))), *dims))
    assert_close(looped, unrolled)


def test_a_traced_loop_names_what_it_cannot_carry():
    tf = pytest.importorskip("tensorflow")
    sl.select_backend("tensorflow")
    with pytest.raises(DTypeError, match="same dtype and number of dims"):
        tf.function(lambda: sl.while_loop(lambda x: x < 3, lambda x: x + 0.5, 0), autograph=False)()


def test_a_checkpointed_block_gives_the_same_gradients_and_updates_once(training_backend):
    batch, outcomes = Batch(), []
    for scope in (sl.control_flow_ctx, sl.gradient_checkpoint_scope):
        sl.set_random_seed(1)
        sl.init_train_step_run_ctx()
        layer, lstm = models.ConformerEncoderLayer(FEATURE, num_heads=1, conv_kernel_size=3), sl.LSTM(FEATURE, HIDDEN)

        def loss(x, scope=scope, layer=layer, lstm=lstm):
            with scope():
                y = layer(x, spatial_dim=batch.time)
                y, _ = lstm(y, state=lstm.default_initial_state(batch_dims=[]), spatial_dim=batch.time)
            return sl.reduce_sum(sl.dropout(y, 0.5), axis=y.dims)

        (gradient,) = gradients(loss, batch.x)
        outcomes.append([gradient, values(layer.conv_block.norm.running_mean), values(sl.random_normal([FEATURE]))])
    for plain, checkpointed in zip(*outcomes, strict=True):
        assert plain.any()
        assert_close(checkpointed, plain)
