"""Datasets over generated files, which RETURNN and seqloom must read alike. This module imports neither.

``tests/fixtures/datasets/returnn.json`` holds what RETURNN 1.20261022 reads. To write it anew, run this file from the
repository's root in an environment with RETURNN, librosa, sentencepiece, datasets and transformers.
"""

import copy
import gzip
import importlib
import io
import json
import os
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import soundfile

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
RESULTS = FIXTURES / "datasets" / "returnn.json"
EPOCHS = (1, 2, 3, 4)
WORDS = ["low", "lower", "newest", "widest", "slow", "wider", "new", "née"]
PIECES = ["UNK", "low", "low@@", "er", "e@@", "r", "new", "new@@", "est", "w@@", "i@@", "d@@", "s@@", "n@@", "e", "é@@"]
MERGES = [
    "l o",
    "lo w",
    "lo w</w>",
    "e r</w>",
    "n e",
    "ne w",
    "ne w</w>",
    "e s",
    "es t</w>",
    "w i",
    "wi d",
    "s low</w>",
]


def write_hdf(path, seqs, **storage):
    """RETURNN's format, written with h5py alone. ``seqs`` maps tags to (features, classes)."""
    features, classes = zip(*seqs.values(), strict=True)
    with h5py.File(path, "w") as file:
        file.attrs["inputPattSize"] = features[0].shape[-1]
        file["seqTags"] = np.array(list(seqs), h5py.string_dtype())
        file["seqLengths"] = np.array([[len(x), len(y)] for x, y in seqs.values()], np.int32)
        file.create_dataset("inputs", data=np.concatenate(features), **storage)
        file["targets/data/classes"] = np.concatenate(classes)
        file.create_group("targets/size").attrs["classes"] = [9, 1]
        file.create_group("targets/labels")
    return str(path)


def random_seqs(tags, seed=0, frame=(3,)):
    rng = np.random.RandomState(seed)
    return {
        tag: (rng.randn(rng.randint(1, 14), *frame).astype("f4"), rng.randint(9, size=rng.randint(1, 6), dtype="i4"))
        for tag in tags
    }


def sound(samples, sample_rate=8000):
    """Samples as the bytes of a FLAC file, which every decoder reads alike."""
    file = io.BytesIO()
    soundfile.write(file, samples, sample_rate, format="FLAC")
    return file.getvalue()


def write_zip(path, texts, seed=0, compression=zipfile.ZIP_STORED):
    """An OggZip of noisy tones. ``texts`` maps tags to transcriptions."""
    rng, name, index = np.random.RandomState(seed), Path(path).stem, []
    with zipfile.ZipFile(path, "w", compression) as archive:
        for number, (tag, text) in enumerate(texts.items()):
            time = np.arange(rng.randint(900, 4000)) / 8000
            samples = 0.4 * np.sin(2 * np.pi * rng.uniform(100, 2000) * time) + rng.uniform(-0.1, 0.1, len(time))
            archive.writestr(f"{name}/{number}.flac", sound(samples))
            index.append({"file": f"{number}.flac", "seq_name": tag, "text": text, "duration": len(time) / 8000})
        archive.writestr(f"{name}.txt", "[\n" + "".join(f"{entry!r},\n" for entry in index) + "]\n")
    return str(path)


def write_files():
    """Into the working directory."""
    rng, tags = np.random.RandomState(1), [f"corpus/{number}" for number in range(14)]
    texts = {tag: " ".join(rng.choice(WORDS, rng.randint(1, 6))) for tag in tags}
    write_hdf("a.hdf", random_seqs(tags[:9], 1))
    write_hdf("b.hdf", random_seqs(tags[9:], 2), chunks=(4, 2))
    write_hdf("shuffled.hdf", random_seqs(rng.permutation(tags).tolist(), 3))
    for number in range(7):
        seqs = random_seqs([f"part{number}/{i}" for i in range(3)], number)
        write_hdf(f"part{number}.hdf", seqs)
        os.truncate(f"part{number}.hdf", rng.randint(20_000, 90_000))  # Sizes that no HDF5 version changes.
    write_zip("one.zip", dict(list(texts.items())[:8]), 4)
    write_zip("two.zip", dict(list(texts.items())[8:]), 5, zipfile.ZIP_DEFLATED)
    nbest = {tag: [(round(rng.randn(), 2), text), (round(rng.randn(), 2), "low")] for tag, text in texts.items()}
    contents = {
        "text.txt": "".join(f"{text}{' ' * rng.randint(3)}\n" + "\n" * rng.randint(2) for text in texts.values()),
        "tags.txt": "".join(f"{tag}\n" for tag in tags),
        "some.txt": "".join(f"{tag}\n" for tag in tags[2:11]),
        "lens.txt": repr({tag: int(rng.randint(30)) for tag in tags}),
        "joined.txt": "".join(";".join(rng.choice(tags, rng.randint(1, 4))) + "\n" for _ in range(6)),
        "words.txt": "".join(f"{word}\n" for word in ["UNK", *WORDS[:-1]]),
        "pieces.txt": repr({piece: index for index, piece in enumerate(PIECES)}),
        "codes.txt": "#version: 0.2\n" + "".join(f"{merge}\n" for merge in MERGES),
        "old_codes.txt": "".join(f"{merge}\n" for merge in [*MERGES, "e r", "er </w>"] if "r</w>" not in merge),
        "symbols.txt": "".join(f"{symbol}\n" for symbol in ["[END]", "[START]", "[UNKNOWN]", *" deilnorstw"]),
        "nbest.txt": repr(nbest),
        "best.txt": repr(texts),
    }
    for name, content in contents.items():
        Path(name).write_text(content, encoding="utf-8")
    Path("text.txt.gz").write_bytes(gzip.compress(contents["text.txt"].encode()))


def hdf(*files, **options):
    return {"class": "HDFDataset", "files": list(files or ["a.hdf", "b.hdf"]), **options}


def oggzip(audio=None, **options):
    audio = {"features": "raw", **(audio or {})}
    return {"class": "OggZipDataset", "path": ["one.zip", "two.zip"], "audio": audio, "targets": BPE, **options}


def lm(vocab, **options):
    return {"class": "LmDataset", "corpus_file": "text.txt", "orth_vocab": vocab, **options}


def meta(audio, **options):
    data_map = {"data": ("audio", "data"), "text": ("text", "data"), "align": ("align", "classes")}
    datasets = {"audio": audio, "text": lm(BPE, seq_list_file="tags.txt"), "align": hdf("shuffled.hdf")}
    return {"class": "MetaDataset", "datasets": datasets, "data_map": data_map, **options}


def combined(**options):
    datasets = {"second": hdf("b.hdf"), "first": hdf("a.hdf", seq_ordering="random")}
    data_map = {("first", "data"): "data", ("second", "data"): "data", ("second", "classes"): "extra"}
    return {"class": "CombinedDataset", "datasets": datasets, "data_map": data_map, **options}


def files_as_hdf(files):
    return hdf(*files, seq_ordering="laplace:.3")


def hdf_for_epoch(*, epoch, **_):
    return hdf("a.hdf" if epoch % 2 else "b.hdf", seq_ordering="random")


def scale_by_epoch(item, *, epoch, **_):
    item.data["data"].raw_tensor = item.data["data"].raw_tensor[::2] * epoch
    return item


def drop_short(items, **_):
    return (item for item in items if len(item.data["data"].raw_tensor) > 3)


BPE = {"vocab_file": "pieces.txt", "bpe_file": "codes.txt", "seq_postfix": [0]}
WORD_VOCAB = {"vocab_file": "words.txt"}
SHUFFLED = {"seq_ordering": "laplace:.4", "partition_epoch": 2}
SPECTRA = {
    "mfcc": {"num_feature_filters": 13, "with_delta": 2},
    "log_mel_filterbank": {"num_feature_filters": 20, "norm_mean": "per_seq", "norm_std_dev": "per_seq"},
    "db_mel_filterbank": {"feature_options": {"fmin": 60, "fmax": 3000, "min_amp": 0.01, "center": False}},
    "log_log_mel_filterbank": {"join_frames": 3, "preemphasis": 0.97},
    "linear_spectrogram": {"num_feature_filters": 100, "peak_normalization": False, "norm_mean": 0.5},
}


def scenarios(postprocessing):
    """Specs by name. ``postprocessing`` is the module with ``LaplaceOrdering`` and ``Sequential``."""
    stream = postprocessing.Sequential(drop_short, postprocessing.LaplaceOrdering(4))
    distribute = {"files": [f"part{n}.hdf" for n in range(7)], "get_sub_epoch_dataset": files_as_hdf}
    found = {
        "hdf": hdf(**SHUFFLED),
        "hdf_filtered": hdf(seq_ordering="random", partition_epoch=3, seq_list_filter_file="some.txt"),
        "hdf_unique": hdf("a.hdf", "shuffled.hdf", seq_ordering="random:2", unique_seq_tags=True, random_seed_offset=5),
        "hdf_repeated": hdf("b.hdf", seq_ordering="sort_bin_shuffle_x2:2", repeat_epoch=2, fixed_random_seed=3),
        "hdf_lens_file": hdf(seq_ordering="laplace:3", seq_order_seq_lens_file="lens.txt"),
        "hdf_shard": hdf(**SHUFFLED, _num_shards=2, _shard_index=1),
        "oggzip": oggzip(**SHUFFLED),
        "oggzip_subset": oggzip(fixed_random_subset=0.5, segment_file="some.txt", seq_ordering="sorted_reverse"),
        "oggzip_curriculum": oggzip(**SHUFFLED, epoch_wise_filter={(1, 2): {"max_mean_len": 22}}),
        **{f"oggzip_{n}": oggzip({"features": n, **audio}, partition_epoch=7) for n, audio in SPECTRA.items()},
        "lm": lm(WORD_VOCAB, **SHUFFLED),
        "lm_files": lm(
            {**BPE, "bpe_file": "old_codes.txt"}, corpus_file=["text.txt", "text.txt.gz"], partition_epoch=4
        ),
        "lm_bytes": lm({"class": "Utf8ByteTargets"}, skip_empty_lines=False, partition_epoch=4),
        "lm_characters": lm({"class": "CharacterTargets", "vocab_file": "symbols.txt", "unknown_label": "[UNKNOWN]"}),
        "lm_symbols": lm(
            None, orth_symbols_file="symbols.txt", auto_replace_unknown_symbol=True, add_delayed_seq_data=True
        ),
        "lm_sentencepiece": lm(
            {"class": "SentencePieces", "model_file": str(FIXTURES / "datasets" / "pieces.model"), "add_eos": True}
        ),
        "meta_controlled": meta(oggzip(**SHUFFLED), seq_order_control_dataset="audio"),
        "meta": meta(hdf(), **SHUFFLED),
        "meta_listed": meta(hdf(), seq_list_file="some.txt", seq_ordering="random"),
        "multi_proc": {"class": "MultiProcDataset", "dataset": hdf(), "num_workers": 2, "buffer_size": 3, **SHUFFLED},
        "distribute": {"class": "DistributeFilesDataset", **distribute, "partition_epoch": 3, "seq_ordering": "random"},
        "map_seq": {"class": "PostprocessingDataset", "dataset": hdf(**SHUFFLED), "map_seq": scale_by_epoch},
        "map_stream": {
            "class": "PostprocessingDataset",
            "dataset": hdf(seq_ordering="random"),
            "map_seq_stream": stream,
        },
        "concat_seqs": {
            "class": "ConcatSeqsDataset",
            "dataset": hdf(),
            "seq_list_file": "joined.txt",
            "seq_len_file": "lens.txt",
            "repeat_in_between_last_frame_up_to_multiple_of": {"data": 3},
            "seq_ordering": "laplace:2",
        },
        "text_dict": {"class": "TextDictDataset", "filename": "nbest.txt", "vocab": BPE, **SHUFFLED},
        "text_dict_single": {"class": "TextDictDataset", "filename": "best.txt", "vocab": BPE, "item_format": "single"},
        **{f"combined_{n}": combined(seq_ordering=n) for n in ("default", "interleave", "random_dataset", "random")},
        "combined_partitioned": combined(**SHUFFLED),
        "concat": {"class": "ConcatDataset", "datasets": [hdf("b.hdf", seq_ordering="random"), hdf("a.hdf")]},
        "variable": {"class": "VariableDataset", "get_dataset": hdf_for_epoch},
        "multi_epoch": {"class": "MultiEpochDataset", "dataset": hdf("b.hdf", **SHUFFLED), "multi_epoch": 3},
        "12ax": {"class": "Task12AXDataset", "num_seqs": 6, "seq_ordering": "random", "partition_epoch": 2},
        "dummy": {"class": "DummyDataset", "input_dim": 3, "output_dim": 4, "num_seqs": 3, "seq_len": 5},
    }
    return copy.deepcopy(found)


def fingerprint(value):
    """The dtype, the shape, and a mean that depends on the order of the values."""
    array = np.asarray(value)
    if array.dtype.kind in "OU":
        return str(array)
    mean = (array.ravel() * np.cos(np.arange(array.size))).sum() / max(array.size, 1) ** 0.5
    return [f"{array.dtype}{list(array.shape)}", round(float(mean), 4)]


def read_epochs(dataset):
    """Through the calls that every engine and script makes."""
    rows = []
    for epoch in EPOCHS:
        dataset.init_seq_order(epoch=epoch)
        position = 0
        while dataset.is_less_than_num_seqs(position):
            dataset.load_seqs(position, position + 1)
            values = {key: fingerprint(dataset.get_data(position, key)) for key in sorted(dataset.get_data_keys())}
            rows.append([epoch, dataset.get_tag(position), values])
            position += 1
    dataset.finish_epoch(free_resources=True)
    return rows


if __name__ == "__main__":
    init_dataset = importlib.import_module("returnn.datasets").init_dataset
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        write_files()
        specs = scenarios(importlib.import_module("returnn.datasets.postprocessing"))
        results = {name: read_epochs(init_dataset(spec)) for name, spec in specs.items()}
    lines = [f"{json.dumps(name)}:{json.dumps(rows, separators=(',', ':'))}" for name, rows in results.items()]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
