"""The learning-rate file. Whatever is read from one must survive being written and read again."""

from pathlib import Path
from unittest import mock

from seqloom.errors import DataError
from seqloom_engine.rates.file import read_rate_file, write_rate_file
from tests.fuzzing import texts
from tests.fuzzing.guard import put

ERROR = {":meta:device": "cpu", ":meta:global_train_step": 4, "dev_loss_ce": 0.5, "train_loss_ce": 1e-3}
RATES = ["0.05", "1e-3", "None", "np.float64(0.1)", "float('inf')", "-np.inf", "nan"]
CALLS = [
    "EpochData(learningRate={rate}, error={error})",
    "EpochData(learning_rate={rate}, meta={error}, error=0.25)",
    "EpochData({rate}, {error})",
]


def make(rng):
    lines = []
    for epoch in range(1, rng.randint(2, 4)):
        error = texts.mutate_value(rng, ERROR) if rng.random() < 0.3 else ERROR
        rate = repr(texts.value(rng)) if rng.random() < 0.1 else rng.choice(RATES)
        lines.append(f"{epoch}: {rng.choice(CALLS).format(rate=rate, error=repr(error))},\n")
    return texts.encode(rng, texts.mutate_text(rng, "{\n" + "".join(lines) + "}\n"))


def check(content):
    put("rates", content)
    Path("again").unlink(missing_ok=True)
    epochs = read_rate_file(Path("rates"))
    with mock.patch("os.fsync", lambda descriptor: None):  # It would take nearly all the time.
        write_rate_file(Path("again"), epochs)
    try:
        again = read_rate_file(Path("again"))
    except DataError as error:
        raise AssertionError("what was written cannot be read") from error
    assert spelt(again) == spelt(epochs)


def spelt(epochs):
    """As text, in which nan equals nan."""
    return repr(
        [(n, e.learning_rate, sorted(e.scores.items()), sorted(e.meta.items())) for n, e in sorted(epochs.items())]
    )
