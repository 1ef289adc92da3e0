"""Every text file of the engine, as people save it."""

import json
import sys
from unittest import mock

from seqloom_engine import load_config
from seqloom_engine.config.source import Source
from seqloom_engine.rates.file import EpochData, read_rate_file
from seqloom_engine.results.transcripts import read_transcripts
from seqloom_engine.storage.model_files import ModelFiles
from seqloom_engine.storage.snapshot import Snapshot
from tests.saving import Reader, checks_of


def config(path):
    with mock.patch.object(sys, "path", list(sys.path)):
        return load_config(path).values["model"]


def snapshot(path):
    files = ModelFiles(str(path.with_name("é")), ".pt")
    (folder := path.with_name("é.resume")).mkdir(exist_ok=True)
    path.replace(folder / path.name)
    return Snapshot.read(files).settings


RATES = "{\n1: EpochData(learningRate=0.5, error={\n'dév_loss_ce': 2,\n}),\n}\n"
STATE = {"version": 1, "base_epoch": 0, "settings": {"key": "é"}, "positions": [], "name": None}
READERS = {
    "rates": Reader("é.learning_rates", RATES, read_rate_file, {1: EpochData(0.5, {"dév_loss_ce": 2})}),
    "transcripts": Reader("é.tsv", "é\tné a\nb\t\n", read_transcripts, {"é": "né a", "b": ""}),
    "python": Reader("é.py", "if True:\n    model = 'né'\n", config, "né"),
    "python without a suffix": Reader("é.config", "#!rnn.py\nmodel = 'né'\n", config, "né"),
    "json": Reader("é.json", '{ // Où?\n"model": "né"\n}\n', config, "né"),
    "lines": Reader("é.config", "# Où?\nmodel né\n", lambda path: dict(Source.read(path).pairs()), {"model": "né"}),
    "snapshot": Reader("state.json", json.dumps(STATE, indent=1, ensure_ascii=False), snapshot, {"key": "é"}),
}


TestEachReader = checks_of("tests.engine.test_saved_files", READERS)
