"""A linear model per frame, small enough that NumPy can say what training it must give."""

import signal

import numpy as np

import seqloom as sl
from seqloom_engine import Engine, ForwardCallback
from seqloom_engine.storage.formats import read_weights

FEATURES = 3
W0, B0 = np.array([0.5, -0.25, 0.125], "float32"), 0.1
LENGTHS = (4, 2, 5, 3, 1, 6, 2)


def sequences(lengths=LENGTHS, seed=0):
    rng = np.random.RandomState(seed)
    return [{"x": rng.randn(n, FEATURES).astype("float32"), "y": rng.randn(n).astype("float32")} for n in lengths]


def static(seqs, **options):
    return {"class": "StaticDataset", "data": seqs, **options}


class Line(sl.Module):
    def __init__(self, features):
        super().__init__()
        self.features = features
        self.weight = sl.Parameter([features], initial=W0)
        self.bias = sl.Parameter([], initial=B0)

    def __call__(self, x):
        return sl.reduce_sum(x * self.weight, axis=self.features) + self.bias


class Collect(ForwardCallback):
    def __init__(self):
        self.calls, self.outputs = [], {}

    def init(self, *, model):
        self.calls.append("init")

    def process_seq(self, *, seq_tag, outputs):
        self.calls.append(seq_tag)
        self.outputs[seq_tag] = outputs

    def finish(self):
        self.calls.append("finish")


class Toy:
    """Fits ``y = x . weight + bias`` by SGD with momentum, two sequences to a batch."""

    rate, momentum = 0.01, 0.5

    def __init__(self, folder, backend, device):
        self.folder, self.backend, self.device = folder, backend, device
        self.suffix = ".pt" if backend == "torch" else ".safetensors"
        self.seqs = sequences()
        self.time, self.features = sl.Dim(None, name="time"), sl.Dim(FEATURES, name="features")

    def config(self, *, normalized=False, **options):
        def train_step(model, extern_data):
            error = model(extern_data["x"]) - extern_data["y"]
            (error * error).mark_as_loss("sq", use_normalized_loss=normalized)

        def forward_step(model, extern_data):
            sl.get_run_ctx().mark_as_output(model(extern_data["x"]), "y", dims=[sl.batch_dim, self.time])

        return {
            "backend": self.backend,
            "device": self.device,
            "extern_data": {
                "x": {"dims": [sl.batch_dim, self.time, self.features], "dtype": "float32"},
                "y": {"dims": [sl.batch_dim, self.time], "dtype": "float32", "available_for_inference": False},
            },
            "get_model": lambda: Line(self.features),
            "train_step": train_step,
            "forward_step": forward_step,
            "train": static(self.seqs),
            "forward_data": static(self.seqs),
            "max_seqs": 2,
            "num_epochs": 2,
            "optimizer": {"class": "sgd", "momentum": self.momentum},
            "learning_rate": self.rate,
            "model": str(self.folder / "net"),
            **options,
        }

    def train(self, **options):
        engine = Engine(self.config(**options))
        engine.train()
        return engine

    def forward(self, **options):
        callback = Collect()
        Engine(self.config(**options)).forward(callback=callback)
        return callback

    def path(self, epoch, kind=""):
        return self.folder / f"net.{epoch:03d}{kind}{self.suffix}"

    def saved(self, epoch):
        return flat(read_weights(self.path(epoch)).arrays)

    def by_hand(self, epochs=2, *, batches=None, normalized=False, accumulate=1, treat=None, rate=None, start=None):
        """The weights followed by the bias, and the last epoch's loss per frame."""
        batches = batches or [self.seqs[i : i + 2] for i in range(0, len(self.seqs), 2)]
        theta, velocity, step = np.array([*W0, B0] if start is None else start, "float64"), 0, 0
        for _ in range(epochs):
            gradient, total, frames = 0, 0, 0
            for number, batch in enumerate(batches, 1):
                x, y = design(batch)
                error = x @ theta - y
                gradient = gradient + 2 * error @ x / (len(y) if normalized else 1)
                total, frames = total + error @ error, frames + len(y)
                if number % accumulate == 0:
                    velocity = self.momentum * velocity + (treat(gradient) if treat else gradient)
                    theta, gradient = theta - (rate(step) if rate else self.rate) * velocity, 0
                step += 1
        return theta, total / frames


def stop_at(step):
    """Options by which the run gets a signal when it reaches that global step."""

    def dynamic_learning_rate(global_train_step, learning_rate):
        if global_train_step == step:
            signal.raise_signal(signal.SIGUSR1)
        return learning_rate

    return {"dynamic_learning_rate": dynamic_learning_rate}


def design(seqs):
    """All frames with a column of ones, and their targets."""
    x, y = (np.concatenate([seq[key] for seq in seqs]).astype("float64") for key in "xy")
    return np.column_stack([x, np.ones(len(x))]), y


def flat(weights):
    return np.append(weights["weight"], weights["bias"])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
