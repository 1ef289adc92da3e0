"""Every text file of the datasets, as people save it."""

import gzip
import zipfile

import numpy as np
import pytest

from seqloom_datasets import BytePairEncoding, CharacterTargets, SamplingBytePairEncoding, Vocabulary
from seqloom_datasets.audio import ExtractAudioFeatures
from tests.datasets.helpers import column, read, write
from tests.datasets.scenarios import sound
from tests.saving import Reader, checks_of, for_each

LABELS = ["UNK", "né", "a"]
VOCAB = {"labels": LABELS}
ROWS = [("é.flac", [1, 2], 3), ("é.flac", [2], 3)]
AUDIO = sound(np.full(3, 0.5))


def beside(path, name, content):
    return write(path.with_name(name), content)


def recordings(**spec):
    return [(row["tag"], row["classes"], len(row["data"])) for row in read({"targets": VOCAB, **spec})]


def manifest(path):
    beside(path, "é.flac", AUDIO)
    return recordings(**{"class": "ManifestDataset"}, path=path)


def oggzip(index, is_inside=True, **options):
    with zipfile.ZipFile(path := index.with_name("é.zip"), "w") as archive:
        archive.writestr("é/é.flac", AUDIO)
        archive.writestr("é.txt", index.read_bytes() if is_inside else INDEX)
    return recordings(**{"class": "OggZipDataset"}, path=path, audio={"features": "raw"}, **options)


def corpus(path, **options):
    return {"class": "LmDataset", "corpus_file": path, "orth_vocab": VOCAB, **options}


def tagged(path, **options):
    """The sequence é0 has two words, and é1 has one."""
    return corpus(beside(path, "corpus", "né a\na\n"), tag_prefix="é", **options)


def symbols(path, **options):
    return column(corpus(beside(path, "corpus", "éa\n"), orth_vocab=None, seq_end_symbol=None, **options))


def replacements(path):
    return symbols(path, orth_symbols_file=beside(path, "symbols", "a\nb\n"), orth_replace_map_file=path)


def merges(path):
    return BytePairEncoding(beside(path, "vocab", "UNK\nné\nné@@\na\n"), path).get_seq("néa né")


def joined(path):
    return column(
        {
            "class": "MetaDataset",
            "datasets": {"x": tagged(path)},
            "data_map": {"data": ("x", "data")},
            "seq_list_file": path,
        }
    )


def concatenated(path):
    lengths = beside(path, "lengths", "{'é0': 2, 'é1': 1}")
    return column(
        {"class": "ConcatSeqsDataset", "dataset": tagged(path), "seq_list_file": path, "seq_len_file": lengths}
    )


def distributed(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path.parent)
        beside(path, "é", "né a\n"), beside(path, "b", "a\n")
        return column({"class": "DistributeFilesDataset", "files": path, "get_sub_epoch_dataset": corpus})


def means(path):
    extract = ExtractAudioFeatures(features="raw", num_channels=2, peak_normalization=False, norm_mean=path)
    return extract.get_audio_features(np.zeros((1, 2)), 8000).ravel().tolist()


def text_dict(path, item_format):
    return read({"class": "TextDictDataset", "filename": path, "item_format": item_format, "vocab": VOCAB})[0]


INDEX = "[\n{'file': 'é.flac', 'text': 'né a', 'duration': 1},\n{'file': 'é.flac', 'text': 'a', 'duration': 1},\n]\n"
BLISS = "<corpus>\n<segment><orth>né\na</orth></segment>\n<segment><orth>a</orth></segment>\n</corpus>\n"
JSON_LINES = '{"Audio": "é.flac", "TEXT": "né a"}\n{"audio": "é.flac", "text": "a"}\n'
TEXTS = [[1, 2], [2]]
READERS = {
    "csv": Reader("é.csv", "audio,text\né.flac,né a\né.flac,a\n", manifest, ROWS),
    "csv with semicolons": Reader("é.CSV", 'Text ; "File Name"\n"né\na";é.flac\na;é.flac\n', manifest, ROWS),
    "csv with tabs": Reader("é.csv", "AUDIO\tTEXT\né.flac\tné a\né.flac\ta\n", manifest, ROWS),
    "txt with bars": Reader("é.txt", "Audio-Path|Transcript\né.flac|né a\né.flac|a\n", manifest, ROWS),
    "tsv": Reader("é.tsv", "path\tSentence\né.flac\tné a\né.flac\ta\n", manifest, ROWS),
    "tsv with commas": Reader("é.tsv", "wav, text\né.flac, né a\né.flac, a\n", manifest, ROWS),
    "json lines": Reader("é.jsonl", JSON_LINES, manifest, ROWS),
    "index": Reader("é.txt", INDEX, oggzip, ROWS),
    "segments": Reader("tags", "é.flac\nb\n", lambda path: oggzip(path, False, segment_file=path), ROWS),
    "labels": Reader("v.txt", "UNK\nné\na\n", lambda path: Vocabulary(path).labels, LABELS, False),
    "characters": Reader("v.txt", "@\né\n \n", lambda path: CharacterTargets(path).get_seq("é x"), [1, 2, 0], False),
    "pieces": Reader("v", "UNK\né@@\na\n", lambda path: SamplingBytePairEncoding(path, 0).get_seq("éa"), [1, 2], False),
    "label dict": Reader("v.txt", "{\n'a': 2,\n'né': 1,\n'UNK': 0,\n}\n", lambda path: Vocabulary(path).labels, LABELS),
    "label json": Reader("v.json", '{"UNK": 0,\n"né": 1, "a": 2}\n', lambda path: Vocabulary(path).labels, LABELS),
    "special symbols": Reader(
        "special",
        "{\n'eos_label': 'né'}\n",
        lambda path: Vocabulary(special_symbols_via_file=path, **VOCAB).eos_label_id,
        1,
    ),
    "merges": Reader("codes", "#version: 0.2\nn é\nn é</w>\n", merges, [2, 3, 1]),
    "symbols": Reader("symbols", "a\né\n", lambda path: symbols(path, orth_symbols_file=path), [[1, 0]], False),
    "symbol map": Reader("map", "é 1\na\t0\n", lambda path: symbols(path, orth_symbols_map_file=path), [[1, 0]]),
    "replacements": Reader("map.json", '{\n"é": "bb"}\n', replacements, [[1, 1, 0]]),
    "corpus": Reader("é.txt", "né a\na\n", lambda path: column(corpus(path)), TEXTS),
    "bliss": Reader("é.xml", BLISS, lambda path: column(corpus(path)), TEXTS),
    "texts": Reader(
        "é.py", "{\n'é': 'né a',\n}\n", lambda path: text_dict(path, "single"), {"tag": "é", "data": [1, 2]}
    ),
    "n-best lists": Reader(
        "é.py", "{'é': [\n(-2, 'a'),\n(-1, 'né')]}\n", lambda path: text_dict(path, "list_with_scores")["data"], [1]
    ),
    "tag filter": Reader("tags", "é1\nb\n", lambda path: column(tagged(path, seq_list_filter_file=path)), [[2]]),
    "tags of a corpus": Reader(
        "tags", "é\nb\n", lambda path: column(tagged(path, seq_list_file=path), "tag"), ["é", "b"]
    ),
    "tags to join": Reader("tags", "é1\né0\n", joined, TEXTS[::-1]),
    "tags to concatenate": Reader("tags", "é1;é0\né1\n", concatenated, [[2, 1, 2], [2]]),
    "lengths": Reader(
        "lengths",
        "{\n'é0': 1,\n'é1': 9}\n",
        lambda path: column(tagged(path, seq_ordering="sorted", seq_order_seq_lens_file=path)),
        TEXTS,
    ),
    "file list": Reader("files.txt", "é\nb\n", distributed, TEXTS),
    "file list in json": Reader("files.json", '[\n"é",\n"b"]\n', distributed, TEXTS),
    "means": Reader("means", "# Énergie\n1\n2.5\n", means, [-1, -2.5]),
}


TestEachReader = checks_of("tests.datasets.test_saved_files", READERS)


@for_each({name: reader for name, reader in READERS.items() if name != "index"})
def test_a_file_may_be_gzipped(reader, tmp_path):
    path = tmp_path / f"{reader.name}.gz"
    path.write_bytes(gzip.compress(("\ufeff" + reader.text).encode()))
    assert reader.read(path) == reader.expected


@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16"])
def test_xml_may_declare_its_encoding(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>\n{BLISS}'
    assert READERS["bliss"].given(text.encode(encoding), tmp_path) == TEXTS
