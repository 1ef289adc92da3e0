"""Datasets and sequences as text for a terminal."""

import numpy as np

from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.base.keys import KeyInfo, keys_of
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.inspection.summary import Summary

_BAR_WIDTH = 40


def format_summary(dataset: Dataset, summary: Summary) -> str:
    """The counts, and for each key its type, its lengths and its padding."""
    plan, batching = summary.plan, summary.plan.rules.batching
    names = ("batch_size", "packed_batch_size", "max_seqs", "min_seq_length", "max_seq_length", "chunking", "buckets")
    limits = ", ".join(f"{name}={value}" for name in names if (value := getattr(batching, name)) not in (None, 0, -1))
    lines = [
        _printable(f"{dataset}, epoch {plan.rules.epoch}"),
        f"{plan.num_seqs:,} sequences, {summary.num_dropped:,} of them dropped",
        f"{len(plan):,} batches with {limits}",
    ]
    for key, info in keys_of(dataset).items():
        lines += ["", f"{_printable(key)}: {_type_of(info)}"]
        if (lengths := summary.lengths.get(key)) is None:
            continue
        lines.append(
            f"  {lengths.sum():,} frames, {summary.padding(key):.1%} padding in batches; lengths "
            f"{lengths.min():,} to {lengths.max():,}, mean {lengths.mean():,.1f}, median {np.median(lengths):,g}"
        )
        bins = summary.histogram(key)
        highest, width = max(count for _, _, count in bins), len(f"{lengths.max():,}")
        for least, most, count in bins:
            bar = "#" * -(-count * _BAR_WIDTH // highest)
            lines.append(f"  {least:>{width},} - {most:>{width},} {bar:<{_BAR_WIDTH}} {count:,}")
    return "\n".join(lines)


def format_seq(dataset: Dataset, seq: DatasetSeq) -> str:
    """The tag, and each key's values, with their labels where the dataset has them."""
    lines = [f"{seq.seq_idx}: {_printable(seq.seq_tag)}"]
    for key, array in seq.features.items():
        start = f"  {_printable(key)}: "
        if array.dtype.kind in "OSU":
            lines.append(start + repr(array.tolist()))
            continue
        values = np.array2string(
            array.squeeze(1) if array.shape[1:] == (1,) else array, 116, 4, threshold=60, prefix="    "
        )
        lines += [f"{start}{array.dtype}{list(array.shape)}", f"    {values}"]
        is_ids = array.ndim == 1 and array.dtype.kind in "iu" and dataset.can_serialize_data(key)
        if is_ids and ((array >= 0) & (array < len(dataset.labels[key]))).all():
            lines.append(f"    {dataset.serialize_data(key, array)!r}")
    return "\n".join(lines)


def _type_of(info: KeyInfo) -> str:
    shape = ", ".join("?" if size is None else str(size) for size in (*["time"] * info.has_time, *info.shape))
    return f"{info.dtype}[{shape}]" + (f", {info.dim} classes" if info.sparse and info.dim else "")


def _printable(text: str) -> str:
    """Control characters from a data file must not reach the terminal."""
    return text if text.isprintable() else repr(text)
