"""Follows the tutorial block by block, on recordings in which each letter is a tone."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from seqloom_engine.cli import main
from tests.manual import examples

soundfile = pytest.importorskip("soundfile")
for module in ("matplotlib", "onnxruntime", "sacrebleu"):
    pytest.importorskip(module)

RATE = 22_050
PITCHES = {"a": 400, "b": 2500}
TEXTS = ["ab", "ba"]


def record(part, count):
    rng, rows = np.random.default_rng(count), ["audio,text"]
    for index in range(count):
        file, text = f"audio/{part}-{index:03}.wav", TEXTS[index % 2]
        tones = [np.sin(2 * np.pi * PITCHES[letter] / RATE * np.arange(rng.integers(1000, 1500))) for letter in text]
        soundfile.write(Path("data", file), np.concatenate(tones) / 2, RATE)
        rows.append(f"{file},{text.upper()}")
    Path("data", f"{part}.csv").write_text("\n".join(rows))


def follow(block, monkeypatch):
    if name := re.match(r"# (\w+\.py)\n", block):
        with Path(name[1]).open("a") as file:
            file.write(block)
        return
    for program, *arguments in map(shlex.split, block.splitlines()):
        if program == "seqloom":
            assert main(arguments) == 0, arguments
        elif program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0])
        else:
            assert program == "pip"


def test_the_tutorial_ends_with_a_model_that_has_learnt(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("data/audio").mkdir(parents=True)
    for part, count in (("train", 48), ("dev", 2), ("test", 4)):
        record(part, count)
    for block in examples("docs/tutorial.md", "(?:python|sh)"):
        follow(block, monkeypatch)

    expected = [f"audio/test-{index:03}.wav\t{TEXTS[index % 2]}" for index in range(4)]
    for name in ("references", "greedy", "beam"):
        assert Path(f"out/{name}.tsv").read_text().splitlines() == expected
    assert TEXTS[0] in capsys.readouterr().out.splitlines()  # From the export.
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
