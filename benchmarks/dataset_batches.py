"""One epoch of padded batches in laplace order, from an HDF file, an OggZip or a text corpus (--data).

seqloom   EpochBatches
rf        RETURNN's data pipes in a torch DataLoader, as its engine sets them up
The check depends on the order of the batches and on their content. Both load in the calling process.
"""

import argparse
import io
import multiprocessing
import statistics
import tempfile
import time
import zipfile
from pathlib import Path

import common
import hdf_read
import numpy as np

DEFAULTS = {"data": "hdf", "epochs": 3}
MAX_SEQS = 200
WORDS = [f"word{number}" for number in range(10_000)]


def sentences(count, rng):
    return [" ".join(WORDS[i] for i in rng.integers(len(WORDS), size=rng.integers(5, 40))) for _ in range(count)]


def vocabulary(folder):
    (folder / "words.txt").write_text("\n".join(["UNK", *WORDS]) + "\n")
    return {"vocab_file": str(folder / "words.txt")}


def hdf(folder):
    """20,000 sequences of 10 to 50 frames with 16 features."""
    hdf_read.write_file(folder / "data.hdf", argparse.Namespace(seqs=20_000, chunked=0))
    return {"class": "HDFDataset", "files": [str(folder / "data.hdf")]}, 2000


def text(folder):
    """20,000 lines of 5 to 40 words."""
    (folder / "text.txt").write_text("\n".join(sentences(20_000, np.random.default_rng(0))) + "\n")
    return {"class": "LmDataset", "corpus_file": str(folder / "text.txt"), "orth_vocab": vocabulary(folder)}, 2000


def oggzip(folder):
    """600 Vorbis recordings of 1 to 8 seconds at 16 kHz, read as raw samples."""
    import soundfile

    rng, recordings, index = np.random.default_rng(0), [], []
    for length in rng.integers(16_000, 128_000, 30):
        file = io.BytesIO()
        samples = 0.3 * np.sin(np.arange(length) / rng.uniform(3, 20)) + rng.normal(0, 0.05, length)
        soundfile.write(file, samples, 16_000, format="OGG")
        recordings.append((file.getvalue(), int(length) / 16_000))
    with zipfile.ZipFile(folder / "audio.zip", "w") as archive:
        for number, sentence in enumerate(sentences(600, rng)):
            content, duration = recordings[number % len(recordings)]
            archive.writestr(f"audio/{number}.ogg", content)
            index.append({"file": f"{number}.ogg", "text": sentence, "duration": duration})
        archive.writestr("audio.txt", repr(index))
    spec = {"class": "OggZipDataset", "path": str(folder / "audio.zip"), "audio": {"features": "raw"}}
    return spec | {"targets": vocabulary(folder)}, 1_600_000


def seqloom_epochs(spec, batch_size):
    from seqloom_datasets import Batching, EpochBatches, init_dataset

    dataset, batching = init_dataset(spec), Batching(batch_size=batch_size, max_seqs=MAX_SEQS)

    def batches(epoch):
        for batch in EpochBatches(dataset, batching, epoch=epoch):
            yield batch.data["data"], batch.lengths["data"]

    return batches


def returnn_epochs(spec, batch_size):
    from returnn.datasets import init_dataset
    from returnn.torch.data import pipeline
    from returnn.torch.data import returnn_dataset_wrapper as wrapper

    dataset, shared_epoch = init_dataset(spec), multiprocessing.Value("i", 0)
    reset = wrapper.ReturnnDatasetResetMpSharedEpochCallback(dataset, shared_epoch)
    pipe = pipeline.BatchingIterDataPipe(
        wrapper.ReturnnDatasetIterDataPipe(dataset, reset_callback=reset), batch_size, MAX_SEQS
    )
    loader = pipeline.create_data_loader_from_batches(pipe, {"num_workers": 0})

    def batches(epoch):
        shared_epoch.value = epoch
        for batch in loader:
            yield batch["data"].numpy(), batch["data:seq_len"].numpy()

    return batches


if __name__ == "__main__":
    loaders = {"seqloom": seqloom_epochs, "rf": returnn_epochs}
    options = common.options(__doc__, loaders, **DEFAULTS)
    with tempfile.TemporaryDirectory() as directory:
        spec, batch_size = {"hdf": hdf, "oggzip": oggzip, "text": text}[options.data](Path(directory))
        batches = loaders[options.impl](spec | {"seq_ordering": "laplace:.100"}, batch_size)
        seconds = []
        for epoch in range(1, 2 + options.epochs):  # The first warms the caches, and does not count.
            common.wait_for_turn()
            start = time.perf_counter()
            sums = [float(data[0, 0].sum()) + int(lengths[-1]) for data, lengths in batches(epoch)]
            seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[1:])
    check = float(np.dot(sums, np.arange(len(sums)) % 7 + 1))
    common.report(options, seconds=median, check=check, batches_per_second=round(len(sums) / median, 1))
