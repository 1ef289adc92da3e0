"""Dataset specs as strings. All are parsed, and those that stay small and within the folder are built too.

A spec says what to do, so it may ask for any file or for a billion sequences. That is no fault of the parser.
"""

import re
from pathlib import Path

import seqloom_datasets
from seqloom_datasets import init_dataset
from seqloom_datasets.spec_strings import parse_spec
from tests.fuzzing import texts
from tests.fuzzing.guard import CANARY

VOCAB = {"vocab_file": "vocab.txt"}
TASK = {"class": "Task12AXDataset", "num_seqs": 3, "seq_ordering": "random:2"}
TEXT = {"class": "LmDataset", "corpus_file": ["text.txt"], "orth_vocab": VOCAB, "seq_ordering": "laplace:.2"}
SPECS = [
    TASK,
    TEXT,
    {"class": "DummyDataset", "input_dim": 2, "output_dim": 3, "num_seqs": 4, "partition_epoch": 2},
    {"class": "StaticDataset", "data": [{"data": [1, 2]}], "output_dim": {"data": (3, 1)}},
    {"class": "DummyGenericDataset", "data_template": {"x": {"dim": 2, "sparse": True}}, "num_seqs": 2},
    {"class": "ManifestDataset", "path": "table.csv", "audio": None, "targets": VOCAB, "tag_column": "id"},
    {"class": "TextDictDataset", "filename": "texts.py", "item_format": "single", "vocab": VOCAB},
    {"class": "MetaDataset", "datasets": {"a": TEXT}, "data_map": {"data": ("a", "data")}},
    {"class": "CombinedDataset", "datasets": {"a": TASK}, "data_map": {("a", "data"): "data"}},
    {"class": "ConcatDataset", "datasets": [TASK, "Task12AXDataset:num_seqs=2"]},
    {"class": "MultiEpochDataset", "dataset": TASK, "multi_epoch": 2},
]
PATHS = ["table.csv", "table.csv,table.csv", "absent.hdf, text.txt", "vocab.zip", f"config:__import__('{CANARY}')"]
FILES = {
    "vocab.txt": "UNK\na\n",
    "text.txt": "a\na b\n",
    "table.csv": "id,audio,text\nx,x.wav,a\n",
    "texts.py": "{'x': 'a'}",
}
OPTIONS = [
    *("name", "seq_ordering", "partition_epoch", "repeat_epoch", "fixed_random_seed", "random_seed_offset"),
    *("seq_list_filter_file", "seq_order_seq_lens_file", "unique_seq_tags", "_num_shards", "_shard_index"),
]
SCALARS = [None, True, 0, 1, 2, -1, 9, 0.5, "", "a", "é", "\0", "sorted", "laplace:0", "data", *FILES, *PATHS]
_UNTRIED = "|".join(
    name
    for name in seqloom_datasets.__all__
    if name.endswith(("Dataset", "Tokenizer", "Pieces")) and f"'{name}'" not in repr(SPECS)
)
_UNSAFE = re.compile(rf"\b(?:{_UNTRIED})\b|/|\.\.|~|\\\\|[0-9]{{3}}|[0-9]e[-+0-9]")
"""Other classes, some of which download; paths that leave the folder; escapes that could hide them; large numbers."""


def value(rng):
    return texts.value(rng, scalars=SCALARS)


def make(rng):
    spec = rng.choice(SPECS)
    if rng.random() < 0.3:
        spec = spec | {rng.choice(OPTIONS): value(rng)}
    for _ in range(rng.choice([0, 1, 1, 2])):
        spec = texts.mutate_value(rng, spec, value)
    text = rng.choice(PATHS) if rng.random() < 0.1 else repr(spec)
    if isinstance(spec, dict) and rng.random() < 0.4:
        spell = rng.choice([str, repr])
        text = f"{spec.get('class')}:" + ",".join(
            f"{key}={spell(item)}" for key, item in spec.items() if key != "class"
        )
    return texts.mutate_text(rng, text) if rng.random() < 0.6 else text


def check(text):
    if not Path("text.txt").exists():
        for name, content in FILES.items():
            Path(name).write_bytes(content.encode())
    if not _UNSAFE.search(repr(parse_spec(text))) and len(text) < 2000:
        init_dataset(text)
