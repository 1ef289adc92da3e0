"""One-layer models with their training steps, and a way to compare two trainers on batches of changing shapes."""

import numpy as np

import seqloom as sl
from seqloom.models import ConformerConvSubsample, ConformerEncoder, FeedForward, TransformerDecoder, TransformerEncoder
from seqloom.training import Feed, OptimizerSpec, ProcessGroup, Step, StepInfo, TrainerOptions, UpdateRule

TIME, WORDS = sl.Dim(None, name="time"), sl.Dim(None, name="words")
FEATURES, HIDDEN, CLASSES = sl.Dim(4, name="features"), sl.Dim(16, name="hidden"), sl.Dim(7, name="classes")
INPUTS = {
    "audio": {"dims": [sl.batch_dim, TIME, FEATURES], "dtype": "float32"},
    "frames": {"dims": [sl.batch_dim, TIME], "dtype": "int32", "sparse_dim": CLASSES},
    "words": {"dims": [sl.batch_dim, WORDS], "dtype": "int32", "sparse_dim": CLASSES},
    "seq_tag": {"dims": [sl.batch_dim], "dtype": "string"},
}


def mark_cross_entropy(logits, target):
    loss = sl.cross_entropy(estimated=logits, estimated_type="logits", target=target, axis=CLASSES)
    loss.mark_as_loss("ce", use_normalized_loss=True)


class Tagger(sl.Module):
    """Batch norm, a convolution, a changed gradient, and reductions of several kinds."""

    def __init__(self):
        self.hidden, self.norm = sl.Linear(FEATURES, HIDDEN), sl.BatchNorm(HIDDEN)
        self.out = sl.Conv1d(HIDDEN, CLASSES, 3, padding="same")

    def __call__(self, data):
        hidden = sl.scaled_gradient(self.norm(sl.tanh(self.hidden(data["audio"]))), -2.0)
        logits, _ = self.out(hidden, in_spatial_dim=TIME)
        mark_cross_entropy(logits, data["frames"])
        sl.reduce_mean(hidden * hidden, axis=[TIME, HIDDEN]).mark_as_loss("per sequence", use_normalized_loss=True)
        sl.reduce_logsumexp(logits, axis=logits.dims).mark_as_loss("peak", scale=0.1)


class Transformer(sl.Module):
    def __init__(self):
        options = {"num_layers": 1, "num_heads": 2, "dropout": 0.0, "att_dropout": 0.0}
        options["ff"] = {"class": FeedForward, "activation": sl.gelu}  # Rounding could flip a ReLU, and its gradient.
        self.encoder = TransformerEncoder(CLASSES, HIDDEN, **options)
        self.decoder = TransformerDecoder(HIDDEN, CLASSES, HIDDEN, **options)

    def __call__(self, data):
        encoded = self.decoder.transform_encoder(self.encoder(data["frames"], spatial_dim=TIME), axis=TIME)
        state = self.decoder.default_initial_state(batch_dims=[sl.batch_dim])
        history = sl.shift_right(data["words"], axis=WORDS, pad_value=0)
        mark_cross_entropy(self.decoder(history, spatial_dim=WORDS, state=state, encoder=encoded)[0], data["words"])


class Conformer(sl.Module):
    def __init__(self):
        front = ConformerConvSubsample(FEATURES, out_dims=[2], filter_sizes=[3], strides=[2])
        dropouts = dict.fromkeys(("input_dropout", "dropout", "att_dropout"), 0.0)
        self.encoder = ConformerEncoder(
            FEATURES, HIDDEN, num_layers=1, num_heads=2, input_layer=front, conv_kernel_size=3, **dropouts
        )
        self.out = sl.Linear(HIDDEN, CLASSES)

    def __call__(self, data):
        encoded, time = self.encoder(data["audio"], in_spatial_dim=TIME)
        dims = {"input_spatial_dim": time, "targets_spatial_dim": WORDS}
        loss = sl.ctc_loss(logits=self.out(encoded), targets=data["words"], blank_index=-1, **dims)
        loss.mark_as_loss("ctc", use_normalized_loss=True)


class Recurrent(sl.Module):
    def __init__(self):
        self.lstm, self.out = sl.LSTM(FEATURES, HIDDEN), sl.Linear(HIDDEN, CLASSES)

    def __call__(self, data):
        state = self.lstm.default_initial_state(batch_dims=[sl.batch_dim])
        mark_cross_entropy(self.out(self.lstm(data["audio"], state=state, spatial_dim=TIME)[0]), data["frames"])


def make_feed(frames, words=None, seed=0):
    rng, frames = np.random.default_rng(seed), np.array(frames, "int32")
    words = frames // 4 + 1 if words is None else np.array(words, "int32")

    def draw(lengths, values):
        real = np.arange(lengths.max()) < lengths[:, None]
        return (values(real.shape).T * real.T).T

    def labels(shape):
        return rng.integers(CLASSES.width - 1, size=shape, dtype="int32")

    audio = draw(frames, lambda shape: rng.standard_normal((*shape, FEATURES.width), "float32"))
    data = {"audio": audio, "frames": draw(frames, labels), "words": draw(words, labels)}
    tags = np.arange(len(frames)).astype(str)
    return Feed(data | {"seq_tag": tags}, {"audio": frames, "frames": frames, "words": words})


class Learner:
    """A trainer with a model and its step."""

    def __init__(self, backend, model_class, optimizer="sgd", rule=None, **options):
        sl.select_backend(backend)
        self.trainer = sl.get_backend().trainer_class()(sl.get_backend(), TrainerOptions(**options), ProcessGroup())
        self.trainer.build(model_class, seed=1)
        self.trainer.start_training(
            UpdateRule(optimizer=OptimizerSpec.parse({"class": optimizer}, base_rate=0.01), **rule or {})
        )
        self.trainer.set_learning_rate(0.01)
        self.trainer.start_pass(training=True)
        inputs = sl.TensorDict()
        inputs.update(INPUTS, auto_convert=True)
        self.step, self.count = Step(self.trainer.model, inputs), 0

    def train(self, feed):
        """Scores, gradients and the weights after the update, by name."""
        info, self.count = StepInfo(epoch=1, step=self.count, seed=self.count, train_flag=True), self.count + 1
        scores = self.trainer.train_step(self.step, feed, info, counts=None, update_follows=True)
        gradients = {name: x.copy() for name, x in self.trainer.get_local_state().items()}
        self.trainer.update(seed=0)
        weights = {name: x.copy() for name, x in self.trainer.get_weights().items()}
        return {f"score.{name}": (total, count) for name, _, total, count in scores} | gradients | weights


def assert_trains_alike(learner, reference, feeds, tolerance=1e-4):
    for number, feed in enumerate(feeds):
        actual, expected = learner.train(feed), reference.train(feed)
        assert actual.keys() == expected.keys()
        for name in expected:
            where = f"{name} in batch {number}"
            np.testing.assert_allclose(actual[name], expected[name], tolerance, tolerance, False, where)
