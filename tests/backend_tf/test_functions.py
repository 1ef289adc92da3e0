"""seqloom inside a user's own ``tf.function`` and ``tf.GradientTape``."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import seqloom as sl
from seqloom.backend import Backend
from seqloom.errors import BackendError
from seqloom.models import ConformerEncoder, TransformerDecoder

FEATURES, MODEL, LABELS = sl.Dim(5, name="features"), sl.Dim(8, name="model"), sl.Dim(6, name="labels")
SIGNATURE = [tf.TensorSpec([None, None, 5]), tf.TensorSpec([None], tf.int32)]


def batch_of(lengths):
    frames = np.random.default_rng(0).standard_normal((len(lengths), max(lengths), 5), "float32")
    return tf.constant(frames), tf.constant(lengths, tf.int32)


def named(frames, lengths):
    batch = sl.Dim(None, name="batch")
    time = sl.Dim(sl.convert_to_tensor(lengths, dims=[batch]), name="time")
    return sl.convert_to_tensor(frames, dims=[batch, time, FEATURES]), time


@pytest.mark.parametrize("name", ["tensorflow", "tf", "tensorflow-net-dict"])
def test_names(name):
    assert sl.get_backend(name) is sl.get_backend()


@pytest.mark.parametrize("packing", [False, True])
def test_one_trace_gives_the_eager_loss_and_gradients_of_every_batch(packing):
    model = sl.Module()
    model.encoder = ConformerEncoder(FEATURES, MODEL, num_layers=1, input_layer=None, num_heads=2, conv_kernel_size=3)
    model.decoder = TransformerDecoder(MODEL, LABELS, MODEL, num_layers=1, num_heads=2)
    variables = [parameter.raw_tensor for parameter in model.parameters() if parameter.is_trained]

    def loss_and_gradients(frames, lengths):
        x, time = named(frames, lengths)
        labels = sl.reduce_argmax(x, axis=FEATURES)
        labels.sparse_dim = LABELS
        with tf.GradientTape() as tape:
            encoded, _ = model.encoder(x, in_spatial_dim=time)
            memory = model.decoder.transform_encoder(encoded, axis=time)
            state = model.decoder.default_initial_state(batch_dims=x.dims[:1])
            logits, _ = model.decoder(labels, spatial_dim=time, state=state, encoder=memory)
            loss = sl.cross_entropy(estimated=logits, estimated_type="logits", target=labels, axis=LABELS)
            loss = sl.reduce_mean(loss, axis=loss.dims).raw_tensor
        return [loss, *tape.gradient(loss, variables)]

    with sl.switches_ctx(packing=packing):
        graph = tf.function(loss_and_gradients, autograph=False).get_concrete_function(*SIGNATURE)
    for batch in map(batch_of, ([7, 2, 4], [3], [0, 5])):
        for actual, expected in zip(graph(*batch), loss_and_gradients(*batch), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("xla", [False, True])
def test_auto_packing_is_on_in_a_graph_and_off_under_xla(xla):
    linear, was_packed = sl.Linear(FEATURES, MODEL), []

    @tf.function(input_signature=SIGNATURE, jit_compile=xla)
    def pooled(frames, lengths):
        x, time = named(frames, lengths)
        was_packed.append(sl.is_packed(y := linear(x)))
        return sl.reduce_sum(y, axis=time).raw_tensor

    frames, lengths = batch_of([4, 1])
    sums = np.stack([frames[0].numpy().sum(0), frames[1, 0]])
    np.testing.assert_allclose(pooled(frames, lengths), sums @ linear.weight.raw_tensor.numpy(), atol=1e-5)
    assert was_packed == [not xla]


def test_a_graph_draws_the_numbers_that_eager_calls_do():
    def draw():
        return sl.random_normal([MODEL]).raw_tensor

    def in_a_loop():
        def turn(state):
            return [state[0] + 1, tf.concat([state[1], draw()[None]], 0)]

        return sl.get_backend().while_loop(lambda state: state[0] < 2, turn, [tf.constant(0), tf.zeros([0, 8])])[1]

    sl.set_random_seed(5)
    expected = np.stack([draw() for _ in range(5)])
    sl.set_random_seed(5)
    once, looped = (tf.function(f, autograph=False) for f in (draw, in_a_loop))
    np.testing.assert_array_equal([once(), once(), *looped(), draw()], expected)
    assert len(np.unique(expected)) == expected.size


def test_the_gradient_of_an_embedding_is_an_ordinary_array():
    embedding = sl.Embedding(LABELS, MODEL)
    with tf.GradientTape() as tape:
        rows = embedding(sl.convert_to_tensor([4, 1, 4], sparse_dim=LABELS)).raw_tensor
    assert tape.gradient(rows, embedding.weight.raw_tensor).numpy()[:, 0].tolist() == [0, 1, 0, 0, 2, 0]


@pytest.mark.parametrize("normalize", [False, True])
def test_ctc_with_confident_scores_and_a_blank_in_the_middle(normalize):
    backend, scores = sl.get_backend(), np.random.default_rng(0).standard_normal((3, 6, 4), "float32") * 60
    others = [tf.constant(x) for x in ([[0, 3, 3], [2, 2, 0], [3, 0, 0]], [6, 2, 4], [3, 2, 0])]
    outcomes = []
    for kernel, dtype in ((type(backend).ctc_loss, tf.float32), (Backend.ctc_loss, tf.float64)):
        with tf.GradientTape() as tape:
            tape.watch(x := tf.cast(scores, dtype))
            losses = kernel(backend, x, *others, blank=1, normalize=normalize)
        outcomes.append((losses, tape.gradient(losses, x)))
    for actual, expected in zip(*outcomes, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4, equal_nan=False)


def test_what_a_graph_cannot_do_is_named():
    with pytest.raises(BackendError, match="parameters cannot be made"):
        tf.function(lambda: sl.Linear(FEATURES, MODEL), autograph=False)()
    with pytest.raises(BackendError, match="needs the rank"):
        tf.function(lambda x: sl.convert_to_tensor(x), autograph=False).get_concrete_function(tf.TensorSpec(None))


def test_tensorflows_own_state_stays_as_it_is(toy):
    def state():
        config = tf.config
        settings = (
            config.optimizer.get_experimental_options(),
            config.functions_run_eagerly(),
            config.optimizer.get_jit(),
        )
        return *settings, tf.executing_eagerly(), tf.compat.v1.get_seed(None), tf.distribute.has_strategy()

    before = state()
    toy.train(mixed_precision="bfloat16", gradient_noise=0.1)
    assert state() == before


def test_listing_the_backend_does_not_import_tensorflow():
    code = (
        "import sys, seqloom.backend as b; print('tensorflow' in b.installed_backends(), 'tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]
