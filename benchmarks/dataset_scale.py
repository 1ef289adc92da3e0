"""How time and memory grow with the number of sequences, over epochs, and in workers. Linux only.

Each size runs in a new process. Memory is anonymous memory, which leaves out the page cache behind mapped files.
"""

import argparse
import itertools
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from seqloom_datasets import Batching, EpochBatches, init_dataset

BATCHING = Batching(batch_size=2000, max_seqs=200)
BLOCK = 100_000


def hdf(folder, count):
    """Sequences of 1 to 20 labels, with tags of 23 bytes."""
    lengths = np.random.default_rng(0).integers(1, 21, count, dtype="int32")
    with h5py.File(folder / "data.hdf", "w") as file:
        file["seqLengths"], file["inputs"] = lengths[:, None], np.ones(lengths.sum(), "int32")
        tags = file.create_dataset("seqTags", (count,), h5py.string_dtype())
        for start in range(0, count, BLOCK):
            tags[start : start + BLOCK] = [f"corpus/speaker/{i:08}" for i in range(start, min(start + BLOCK, count))]
    return {"class": "HDFDataset", "files": [folder / "data.hdf"]}


def text(folder, count):
    """Lines of 1 to 20 words."""
    with (folder / "text.txt").open("w") as file:
        file.writelines("word " * (i * 7 % 20) + "word\n" for i in range(count))
    return {"class": "LmDataset", "corpus_file": folder / "text.txt", "orth_vocab": {"labels": ["UNK", "word"]}}


def memory(field, pid="self"):
    return int(re.search(rf"{field}: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024


def start_up(spec):
    """The CPU seconds to open a dataset and order one epoch, and the bytes that it then holds."""
    before, start = memory("Anonymous"), time.process_time()
    dataset = init_dataset(spec, {"seq_ordering": "laplace:.1000"})
    dataset.init_seq_order(epoch=1)
    return time.process_time() - start, memory("Anonymous") - before


def over_epochs(spec, count):
    """The memory after each of ten epochs of 100,000 sequences, and what a worker has of its own late in an epoch."""
    dataset = init_dataset(spec, {"seq_ordering": "laplace:.1000", "partition_epoch": max(count // BLOCK, 1)})
    after = []
    for epoch in range(1, 11):
        num_batches = sum(1 for _ in EpochBatches(dataset, BATCHING, epoch=epoch))
        after.append(memory("Anonymous"))
    with EpochBatches(dataset, BATCHING, epoch=10, num_workers=2) as batches:
        sum(1 for _ in itertools.islice(batches, num_batches * 3 // 4))
        return after, max(memory("Private_Dirty", pid) for pid in descendants(os.getpid()))


def descendants(pid):
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield child
        yield from descendants(child)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=["hdf", "text"], default="hdf")
    parser.add_argument("--seqs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    options = parser.parse_args()
    first = None
    for count in options.seqs:
        with tempfile.TemporaryDirectory() as directory:
            spec = {"hdf": hdf, "text": text}[options.data](Path(directory), count)
            os.sync()  # Pages of the file that are not yet on disk would count as the reader's own.
            seconds, held = map(
                statistics.median, zip(*(in_new_process(start_up, spec) for _ in range(3)), strict=True)
            )
            after, worker = in_new_process(over_epochs, spec, count)
        first = first or seconds
        print(f"{count:,} sequences")
        print(f"  start-up and ordering: {seconds:.2f} s of CPU time ({seconds / first:.1f}x)")
        print(f"  index and order: {held / count:.0f} bytes a sequence")
        print(f"  MB after each epoch: {' '.join(f'{each / 1e6:.0f}' for each in after)}")
        print(f"  MB that a worker does not share: {worker / 1e6:.0f}")
