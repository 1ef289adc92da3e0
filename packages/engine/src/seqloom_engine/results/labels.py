"""From labels to text, for hypotheses and references alike."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets import init_dataset
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike
from seqloom_datasets.vocab import Vocabulary
from seqloom_datasets.vocab.base import as_vocab
from seqloom_engine.results.transcripts import write_transcripts
from seqloom_engine.storage.atomic import require_writable

Decoder: TypeAlias = Callable[[list[int]], str]
Vocab: TypeAlias = Vocabulary | Mapping[str, Any] | Sequence[str] | Decoder
"""A vocabulary, its options, its labels, or a function from ids to text."""


def as_decoder(vocab: Vocab) -> Decoder:
    if callable(vocab):
        return vocab
    if isinstance(vocab, list | tuple):
        return Vocabulary.create_vocab_from_labels(vocab).decode
    return as_vocab(vocab).decode  # type: ignore[arg-type]


def as_text(values: Array, decoder: Decoder | None, source: str) -> str:
    """One string, or a vector of labels. ``source`` names it in messages."""
    if values.dtype.kind in "OSU" and values.ndim <= 1:
        return " ".join(word.decode() if isinstance(word, bytes) else word for word in values.reshape(-1).tolist())
    if values.dtype.kind not in "iu" or values.ndim > 1:
        raise DataError(f"{source} holds {values.dtype} values of shape {values.shape}, and not labels or a string.")
    if decoder is None:
        raise ConfigError(f"{source} has no vocabulary. Give its sparse dim a vocab, or the HypothesisWriter.")
    try:
        text = decoder(values.reshape(-1).tolist())
    except Exception as error:
        error.add_note(f"{source} was being turned into text.")
        raise
    if not isinstance(text, str):
        raise ConfigError(f"vocab must turn ids into a string, but for {source} it gave {text!r:.100}.")
    return text


def write_references(path: PathLike, dataset: Any, *, key: str = "classes", vocab: Vocab | None = None) -> int:
    """Write a key of a dataset, or of a dataset spec, as ``tag<TAB>text`` lines. Returns their number.

    Strings are written as they are, and labels through ``vocab``, by default the dataset's own labels.
    """
    require_writable(Path(path))
    dataset = init_dataset(dataset)
    dataset.init_seq_order(epoch=1)
    vocab = dataset.labels.get(key) if vocab is None else vocab
    decoder, rows = as_decoder(vocab) if vocab else None, []
    with closing(dataset.iter_seqs()) as seqs:
        for seq in seqs:
            if key not in seq.features:
                keys = sorted(seq.features)
                raise DataError(f"{dataset} has no key {key!r}, only {keys}.{did_you_mean(key, keys)}")
            rows.append((seq.seq_tag, as_text(seq.features[key], decoder, f"The key {key!r} of {seq.seq_tag!r}")))
    write_transcripts({Path(path): rows})
    return len(rows)
