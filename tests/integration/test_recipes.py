"""The recipes train, decode and score, on made-up data in the layout of the real corpora."""

import gzip
import random
import string
import sys
from pathlib import Path

import numpy as np
import pytest

from seqloom_engine.cli import main
from seqloom_engine.rates.file import read_rate_file

soundfile = pytest.importorskip("soundfile")
pytest.importorskip("sentencepiece")
pytest.importorskip("sacrebleu")

RECIPES = Path(__file__).parents[2] / "recipes"
on_each_backend = pytest.mark.parametrize("name", ["torch", pytest.param("tensorflow", marks=pytest.mark.slow)])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(command, recipe, *flags, **options):
        options |= {"data_folder": tmp_path / "data", "model": tmp_path / "epoch", "device": "cpu"}
        overrides = [word for key, value in options.items() for word in (f"++{key}", str(value))]
        return main([command, str(RECIPES / recipe), *map(str, flags), *overrides])

    return run


@pytest.fixture
def tones(tmp_path):
    """A pitch for each of two digits, in one take of each part."""
    folder = tmp_path / "data" / "recordings"
    folder.mkdir(parents=True)
    for digit in (1, 6):
        for take in (0, 5, 7):
            samples = np.sin(np.arange(1600 + 80 * take) * 0.3 * digit)
            soundfile.write(folder / f"{digit}_speaker_{take}.wav", samples / 2, 8000)
    (folder / ".DS_Store").touch()


@pytest.fixture
def captions(tmp_path):
    """Enough different words for the recipes' vocabulary. One language is gzipped."""
    folder, rng = tmp_path / "data" / "task1" / "tok", random.Random(0)
    folder.mkdir(parents=True)
    for part, count in (("train", 64), ("val", 2), ("test_2016_flickr", 2)):
        for suffix, opener in (("en", open), ("de.gz", gzip.open)):
            lines = [["".join(rng.choices(string.ascii_lowercase, k=8)) for _ in range(12)] for _ in range(count)]
            with opener(folder / f"{part}.lc.norm.tok.{suffix}", "wt") as file:
                file.writelines(" ".join(words if part == "train" else words[:1]) + "\n" for words in lines)


def transcripts(path):
    return dict(line.split("\t") for line in path.read_text().splitlines())


def learnt(folder, loss):
    losses = [epoch.scores[f"train_loss_{loss}"] for epoch in read_rate_file(folder / "epoch.learning_rates").values()]
    return losses[-1] < losses[0]


@on_each_backend
@pytest.mark.parametrize("recipe", ["ctc", "transducer"])
def test_speech_recognition(run, tones, tmp_path, name, recipe):
    for command in ("train", "forward"):
        assert run(command, f"fsdd/{recipe}.py", backend=name, num_epochs=3) == 0
    assert learnt(tmp_path, recipe)
    assert run("references", f"fsdd/{recipe}.py", "-o", tmp_path / "references.tsv") == 0
    assert transcripts(tmp_path / "references.tsv") == {"1_speaker_0": "one", "6_speaker_0": "six"}
    assert main(["score", str(tmp_path / "references.tsv"), str(tmp_path / "hypotheses.tsv")]) == 0


@on_each_backend
def test_translation(run, captions, tmp_path, name):
    for command in ("train", "forward"):
        assert run(command, "multi30k/translation.py", backend=name, num_epochs=2, max_seqs=32) == 0
    assert learnt(tmp_path, "ce")
    assert run("references", "multi30k/translation.py", "--key", "de", "-o", tmp_path / "references.tsv") == 0
    german = gzip.decompress(next(tmp_path.rglob("test*.de.gz")).read_bytes()).decode().splitlines()
    assert transcripts(tmp_path / "references.tsv") == {f"line-{i}": line for i, line in enumerate(german)}
    assert main(["score", str(tmp_path / "references.tsv"), str(tmp_path / "hypotheses.tsv")]) == 0


@on_each_backend
def test_the_language_model(run, captions, tmp_path, name):
    for command in ("train", "forward"):
        assert run(command, "multi30k/language_model.py", backend=name, num_epochs=2, max_seqs=32) == 0
    assert learnt(tmp_path, "ce")
    samples, english = transcripts(tmp_path / "samples.tsv"), next(tmp_path.rglob("test*.en")).read_text().splitlines()
    assert [samples[f"line-{i}"][:2] for i in range(2)] == [line[:2] for line in english]


@pytest.mark.parametrize("recipe", ["fsdd/ctc.py", "multi30k/translation.py"])
def test_missing_data_says_where_to_get_it(run, recipe, capsys):
    assert run("train", recipe, backend="torch") == 1
    assert "git clone https://github.com/" in capsys.readouterr().err
