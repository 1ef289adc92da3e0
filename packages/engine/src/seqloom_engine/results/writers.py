"""Forward callbacks that write files. A file appears, or takes the place of an old one, once forwarding succeeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets import SimpleHDFWriter
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike
from seqloom_engine.callback import ForwardCallback
from seqloom_engine.log import log
from seqloom_engine.results.labels import Vocab, as_decoder, as_text
from seqloom_engine.results.transcripts import warn_of_repeats, write_transcripts
from seqloom_engine.storage.atomic import require_writable


class HypothesisWriter(ForwardCallback):
    """Writes the output ``key`` as ``tag<TAB>text`` lines, for ``seqloom score``.

    Labels go through ``vocab``, by default that of their sparse dim. Of an n-best output it writes the entry with the
    highest of the output ``scores_key``, or without scores the first. ``n_best_file`` gets all entries, as
    ``tag<TAB>rank<TAB>score<TAB>text``. ``references_file`` gets the output ``references_key``.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        key: str = "output",
        vocab: Vocab | None = None,
        scores_key: str = "scores",
        n_best_file: PathLike | None = None,
        references_file: PathLike | None = None,
        references_key: str = "reference",
    ):
        self.path, self.key, self.vocab = Path(path), key, vocab
        self.n_best_file, self.references_file = (Path(x) if x else None for x in (n_best_file, references_file))
        self.scores_key, self.references_key = scores_key, references_key
        self._paths = [path for path in (self.path, self.n_best_file, self.references_file) if path]
        if len({path.resolve() for path in self._paths}) < len(self._paths):
            raise ConfigError(f"Each file needs a name of its own, but they are {', '.join(map(str, self._paths))}.")

    def init(self, *, model: Any) -> None:
        for path in self._paths:
            require_writable(path)
        self._decoder = None if self.vocab is None else as_decoder(self.vocab)
        self._rows: dict[Path, list[Sequence[str]]] = {path: [] for path in self._paths}

    def process_seq(self, *, seq_tag: str, outputs: sl.TensorDict) -> None:
        def text_of(key: str, values: Array) -> str:
            vocab = self._decoder or outputs[key].vocab or outputs[self.key].vocab
            return as_text(values, as_decoder(vocab) if vocab else None, f"The output {key!r} of {seq_tag!r}")

        entries = _entries(_output(outputs, self.key))
        scores = self._scores(outputs, len(entries))
        ranking = np.argsort(-scores, kind="stable")[: None if self.n_best_file else 1]
        texts = [text_of(self.key, entries[i]) for i in ranking]
        self._rows[self.path].append((seq_tag, texts[0] if texts else ""))
        if self.n_best_file:
            ranked = enumerate(zip(scores[ranking], texts, strict=True), 1)
            self._rows[self.n_best_file] += [(seq_tag, str(rank), str(score), text) for rank, (score, text) in ranked]
        if self.references_file:
            reference = _output(outputs, self.references_key).raw_tensor
            self._rows[self.references_file].append((seq_tag, text_of(self.references_key, reference)))

    def finish(self) -> None:
        write_transcripts(self._rows)
        warn_of_repeats(row[0] for row in self._rows[self.path])
        log.info(f"Wrote {len(self._rows[self.path]):,} sequences to {', '.join(map(str, self._paths))}.")

    def _scores(self, outputs: sl.TensorDict, count: int) -> Array:
        if self.n_best_file is None and (count == 1 or self.scores_key not in outputs.data):
            return np.zeros(count)
        scores: Array = _output(outputs, self.scores_key).raw_tensor
        if scores.ndim > 1 or scores.size != count:
            raise DataError(
                f"The output {self.key!r} has {count} hypotheses, but {self.scores_key!r} has the shape {scores.shape}."
            )
        return scores.reshape(count)


def _entries(labels: sl.Tensor) -> list[Array]:
    """The hypotheses in one sequence's output, without their padding."""
    if labels.dtype == "string" and len(labels.dims) == 1:
        return [np.array(text) for text in labels.raw_tensor]
    dynamic = [dim for dim in labels.dims if dim.is_dynamic()]
    if len(labels.dims) != 2 or not dynamic:
        return [labels.raw_tensor]
    time = next((dim for dim in dynamic if dim.size_dims), dynamic[-1])
    rows = labels.raw_tensor if time == labels.dims[1] else labels.raw_tensor.T
    lengths = np.broadcast_to(time.get_size_tensor().raw_tensor, len(rows))
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


class HDFWriter(ForwardCallback):
    """Writes the output ``key`` as the key ``data`` of an HDF file, and the outputs ``extra_keys`` under their names.

    Dynamic axes come first, and an output with none is one frame. If ``key`` has several, it is stored flat, with their
    sizes in the key ``sizes``. ``labels`` names its classes or features; by default they are those of its vocabulary.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        key: str = "output",
        extra_keys: Sequence[str] = (),
        labels: Sequence[str] | None = None,
    ):
        self.path, self.key, self.labels = Path(path), key, labels
        self.extra_keys = [extra_keys] if isinstance(extra_keys, str) else extra_keys

    def init(self, *, model: Any) -> None:
        require_writable(self.path)
        self._writer: SimpleHDFWriter | None = None

    def process_seq(self, *, seq_tag: str, outputs: sl.TensorDict) -> None:
        data, extra = _Frames(outputs, self.key), {key: _Frames(outputs, key) for key in self.extra_keys}
        self._writer = self._writer or self._open(data, extra)
        lengths = {axis: [data.array.shape[axis]] for axis in range(max(len(data.dynamic), 1))}
        self._writer.insert_batch(data.array[None], lengths, [seq_tag], {key: [x.array] for key, x in extra.items()})

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.close()
            log.info(f"Wrote {self._writer.num_seqs:,} sequences to {self.path}.")

    def _open(self, data: "_Frames", extra: "dict[str, _Frames]") -> SimpleHDFWriter:
        """The first sequence gives the types."""
        for key, frames in extra.items():
            if len(frames.dynamic) > 1:
                raise ConfigError(
                    f"The output {key!r} has several dynamic axes, so it must be the key of an HDFWriter."
                )
            if key == "data" or (key == "sizes" and len(data.dynamic) > 1):
                raise ConfigError(f"The file's key {key!r} is taken by the output {self.key!r}. Rename the extra one.")
        return SimpleHDFWriter(
            self.path.resolve(),
            data.dim,
            self.labels or data.labels,
            data.array.ndim,
            {key: (x.dim, x.array.ndim, x.dtype) for key, x in extra.items()},
            extra_labels={key: x.labels for key, x in extra.items()},
            overwrite=True,
        )


class _Frames:
    """One sequence's output, as HDF stores it."""

    def __init__(self, outputs: sl.TensorDict, key: str):
        tensor = _output(outputs, key)
        self.dtype, self.dynamic = tensor.dtype, [dim for dim in tensor.dims if dim.is_dynamic()]
        if any(dim.size_dims for dim in self.dynamic):
            raise DataError(f"The output {key!r} has rows of different lengths in one sequence, which HDF cannot hold.")
        order = np.argsort([dim.is_static() for dim in tensor.dims], kind="stable")
        array = tensor.raw_tensor.transpose(order)
        self.array: Array = array if self.dynamic else array[None]
        # As HDF has it, the classes are those of the last axis if a frame has axes, even if it holds labels.
        classes = next((dim for dim in reversed(tensor.dims) if dim.is_static()), tensor.sparse_dim)
        self.dim = classes.dimension if classes else None
        self.labels: Sequence[str] = classes.vocab.labels if classes and classes.vocab else []


def _output(outputs: sl.TensorDict, key: str) -> sl.Tensor:
    if key not in outputs.data:
        keys = list(outputs.data)
        call = "mark_as_default_output()" if key == "output" else f"mark_as_output({key!r})"
        hint = did_you_mean(key, keys) or f" Call {call} on the result."
        raise ConfigError(f"forward_step marks no output {key!r}, only {keys}.{hint}")
    return outputs[key]
