"""A model that was trained on one backend gives the same outputs on every other."""

import numpy as np

import seqloom as sl
from seqloom.backend import installed_backends
from seqloom.models import ConformerEncoder, TransformerDecoder
from seqloom_engine import Engine
from seqloom_engine.cli import main
from tests.engine.toy import Collect, static

FEATURES, MODEL, LABELS = sl.Dim(6, name="features"), sl.Dim(16, name="model"), sl.Dim(5, name="labels")
TIME, TEXT = sl.Dim(None, name="time"), sl.Dim(None, name="text")


class Recogniser(sl.Module):
    """A Conformer with batch norm and a CTC head, and a Transformer decoder."""

    def __init__(self):
        self.encoder = ConformerEncoder(
            FEATURES, MODEL, num_layers=1, input_layer=None, ff_dim=24, num_heads=2, conv_kernel_size=3
        )
        self.ctc = sl.Linear(MODEL, LABELS + 1)
        self.decoder = TransformerDecoder(MODEL, LABELS, MODEL, num_layers=1, ff_dim=24, num_heads=2)

    def __call__(self, data):
        encoded, _ = self.encoder(data["frames"], in_spatial_dim=TIME)
        logits, _ = self.decoder(
            sl.shift_right(data["labels"], axis=TEXT, pad_value=0),
            spatial_dim=TEXT,
            state=self.decoder.default_initial_state(batch_dims=[sl.batch_dim]),
            encoder=self.decoder.transform_encoder(encoded, axis=TIME),
        )
        return self.ctc(encoded), logits


def train_step(model, extern_data):
    (per_frame, per_label), labels = model(extern_data), extern_data["labels"]
    dims = {"input_spatial_dim": TIME, "targets_spatial_dim": TEXT}
    sl.ctc_loss(logits=per_frame, targets=labels, blank_index=5, **dims).mark_as_loss("ctc")
    sl.cross_entropy(estimated=per_label, estimated_type="logits", target=labels, axis=LABELS).mark_as_loss("ce")


def forward_step(model, extern_data):
    for name, logits in zip(("per_frame", "per_label"), model(extern_data), strict=True):
        logits.mark_as_output(name)


def sequences(count, seed):
    """Each label lasts three noisy frames."""
    rng = np.random.default_rng(seed)
    texts = [rng.integers(5, size=length).astype("int32") for length in rng.integers(1, 6, count)]
    frames = [np.eye(6)[text.repeat(3)] + 0.1 * rng.standard_normal((3 * len(text), 6)) for text in texts]
    return static([{"frames": x.astype("float32"), "labels": text} for x, text in zip(frames, texts, strict=True)])


def engine_on(backend, device, **options):
    inputs = {
        "frames": {"dims": [sl.batch_dim, TIME, FEATURES], "dtype": "float32"},
        "labels": {"dims": [sl.batch_dim, TEXT], "sparse_dim": LABELS, "dtype": "int32"},
    }
    functions = {"get_model": Recogniser, "train_step": train_step, "forward_step": forward_step}
    return Engine({"backend": backend, "device": device, "extern_data": inputs, "max_seqs": 4, **functions, **options})


def test_trained_here_and_run_everywhere(training_backend, device, tmp_path, capsys):
    schedule = {"num_epochs": 2, "optimizer": {"class": "adamw"}, "learning_rate": 0.01}
    engine = engine_on(training_backend, device, train=sequences(32, 0), model=str(tmp_path / "net"), **schedule)
    engine.train()
    before, after = (engine.history[epoch].scores["train_loss_ctc"] for epoch in (1, 2))
    assert after < 0.8 * before
    assert "Warning" not in capsys.readouterr().out  # Such as that the step could not be traced.
    own, portable = tmp_path / f"net.002{engine.trainer.suffix}", tmp_path / "portable.safetensors"
    assert main(["convert", str(own), "-o", str(portable)]) == 0

    def outputs(backend, path):
        callback = Collect()
        engine_on(backend, "cpu", load=str(path), forward_data=sequences(6, 1)).forward(callback=callback)
        return {(tag, name): x.raw_tensor for tag, of in callback.outputs.items() for name, x in of.data.items()}

    expected = outputs(training_backend, own)
    assert len(expected) == 12
    for backend in installed_backends().keys() - {training_backend}:
        actual = outputs(backend, portable)
        for key, values in expected.items():
            np.testing.assert_allclose(actual[key], values, rtol=0, atol=1e-5, err_msg=f"{key} on {backend}")
        print(backend, "differs by at most", max(np.abs(actual[key] - expected[key]).max() for key in expected))
