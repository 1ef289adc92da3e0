"""A dataset's targets as text, to score hypotheses against."""

from contextlib import closing
from pathlib import Path

from seqloom.errors import DataError, did_you_mean
from seqloom_datasets import Dataset
from seqloom_engine.results.labels import Vocab, as_decoder, as_text
from seqloom_engine.results.transcripts import write_transcripts


def write_references(path: Path, dataset: Dataset, *, key: str, vocab: Vocab | None = None) -> int:
    """Write a key of a dataset as ``tag<TAB>text`` lines. Returns their number.

    Strings are written as they are, and labels through ``vocab``, by default the dataset's own labels.
    """
    dataset.init_seq_order(epoch=1)
    vocab = dataset.labels.get(key) if vocab is None else vocab
    decoder, rows = as_decoder(vocab) if vocab else None, []
    with closing(dataset.iter_seqs()) as seqs:
        for seq in seqs:
            if key not in seq.features:
                keys = sorted(seq.features)
                raise DataError(
                    f"{dataset} has no key {key!r}, only {keys}.{did_you_mean(key, keys)} Choose with --key."
                )
            rows.append((seq.seq_tag, as_text(seq.features[key], decoder, f"The key {key!r} of {seq.seq_tag!r}")))
    write_transcripts({path: rows})
    return len(rows)
