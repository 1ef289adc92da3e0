"""The two ways to write an HDF file: from padded batches, and from a dataset."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from seqloom.errors import ArgumentError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.files import ExistingFileError, PathLike
from seqloom_datasets.hdf.builder import HdfBuilder
from seqloom_datasets.hdf.file import HdfFile
from seqloom_datasets.progress import progress
from seqloom_datasets.strings import PackedStrings


class _Writer:
    """The file appears at :meth:`close`, or at the end of a ``with`` block that no exception leaves."""

    def __init__(self, filename: PathLike, min_columns: int, may_replace: bool):
        self.filename, self._may_replace = filename, may_replace
        self._builder = HdfBuilder(filename, min_columns)

    @property
    def num_seqs(self) -> int:
        """How many sequences the file has so far."""
        return self._builder.num_seqs

    def close(self) -> None:
        """Complete the file and give it its name."""
        if self._builder.discard.alive:
            self._describe()
            self._builder.finish(self._may_replace)

    def _describe(self) -> None:
        """Write dims and labels."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            self._builder.discard()


class SimpleHDFWriter(_Writer):
    """Writes padded batches, such as a model's outputs, as the key ``data``.

    ``dim`` is the size of the last axis, or the number of classes. ``ndim`` is the rank of one sequence: 1 if ``dim``
    is None and otherwise 2 by default, so class indices need ``ndim=1``. ``extra_type`` gives (dim, ndim, dtype) of
    further keys, and ``extra_labels`` their labels. ``swmr`` has no effect, as no one sees the file before it is whole.
    With ``overwrite``, it then takes the place of an existing one.
    """

    def __init__(
        self,
        filename: PathLike,
        dim: int | None,
        labels: Sequence[str] | None = None,
        ndim: int | None = None,
        extra_type: Mapping[str, tuple[int | None, int, str]] | None = None,
        swmr: bool = False,
        extend_existing_file: bool = False,
        extra_labels: Mapping[str, Sequence[str]] | None = None,
        *,
        overwrite: bool = False,
    ):
        if Path(filename).exists() and not (extend_existing_file or overwrite):
            raise ExistingFileError(f"{filename} exists already. Remove it, or pass extend_existing_file=True.")
        if labels and dim is not None and len(labels) != dim:
            raise ArgumentError(f"There are {len(labels)} labels, but dim is {dim}.")
        super().__init__(filename, min_columns=2, may_replace=extend_existing_file or overwrite)
        self.dim, self.labels = dim, labels
        self.ndim = (1 if dim is None else 2) if ndim is None else ndim
        self._extra_type, self._extra_labels = dict(extra_type or {}), dict(extra_labels or {})
        self._num_frames = 0
        if extend_existing_file:
            self._copy_existing()

    def insert_batch(
        self,
        inputs: Array,
        seq_len: Sequence[int] | Array | Mapping[int, Sequence[int] | Array],
        seq_tag: Sequence[str | bytes] | Array,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Append ``inputs``, of shape ``[batch, time, ...]``, each cut to its length.

        With several dynamic axes, ``seq_len`` maps each axis of a sequence to its lengths. The sequence is then stored
        flat, and its sizes go into the key ``sizes``. ``extra[key][b]`` is stored whole, with any padding it has.
        """
        inputs = np.asarray(inputs)
        by_axis = dict(seq_len) if isinstance(seq_len, Mapping) else {0: seq_len}
        self._check_batch(inputs, by_axis, len(seq_tag), extra or {})
        seqs = []
        for row, tag in enumerate(seq_tag):
            sizes = [int(by_axis[axis][row]) for axis in range(len(by_axis))]
            data = inputs[row][tuple(map(slice, sizes))]
            arrays = {"data": data.reshape(math.prod(sizes), *data.shape[len(sizes) :])}
            if len(sizes) > 1:
                arrays["sizes"] = np.array(sizes, np.int32)
            arrays |= {key: self._extra(key, values[row]) for key, values in (extra or {}).items()}
            text = tag.decode() if isinstance(tag, bytes) else str(tag)
            seqs.append((text, self._builder.check(text, arrays)))
        for text, arrays in seqs:
            self._add(text, arrays)

    def _check_batch(self, inputs: Array, by_axis: Mapping[int, Any], size: int, extra: Mapping[str, Any]) -> None:
        if inputs.ndim != self.ndim + 1:
            raise ArgumentError(
                f"inputs has shape {inputs.shape}, but with ndim={self.ndim} it needs {self.ndim + 1} axes, the batch "
                "first. For class indices, give the writer ndim=1."
            )
        if sorted(by_axis) != list(range(len(by_axis))) or len(by_axis) > self.ndim:
            raise ArgumentError(f"seq_len must be for the first axes of a sequence, not for {sorted(by_axis)}.")
        if self.dim and self.ndim > len(by_axis) and inputs.shape[-1] != self.dim:
            raise ArgumentError(f"inputs has shape {inputs.shape}, but the writer has dim={self.dim}.")
        if "data" in extra:
            raise ArgumentError("The key 'data' is that of the inputs, so extra cannot use it.")
        for name, values in [("inputs", inputs), *(("seq_len", v) for v in by_axis.values()), *extra.items()]:
            if len(values) != size:
                raise ArgumentError(f"There are {size} tags, but {name} has {len(values)} entries.")
        for axis, lengths in by_axis.items():
            if size and not 0 <= min(lengths) <= max(lengths) <= inputs.shape[axis + 1]:
                raise ArgumentError(f"The lengths {np.asarray(lengths)} do not fit inputs of shape {inputs.shape}.")

    def _extra(self, key: str, value: Any) -> Array:
        dtype = self._extra_type[key][2] if key in self._extra_type else None
        return np.asarray(value, str if dtype == "string" else dtype)

    def _add(self, tag: str, arrays: dict[str, Array]) -> None:
        self._builder.add(tag, arrays)
        self._num_frames += len(arrays["data"])

    def _copy_existing(self) -> None:
        tags = PackedStrings()
        file = HdfFile(str(self.filename), tags)
        for index, tag in enumerate(tags):
            self._add(tag, {key: file.read(key, index) for key in file.infos})
        for key, info in file.infos.items():
            self._extra_type.setdefault(key, (info.dim, info.rank, info.dtype))
            self._extra_labels.setdefault(key, info.labels or [])
        self.labels = self.labels or self._extra_labels.get("data")
        file.close()

    def _describe(self) -> None:
        builder, dim = self._builder, self.dim or 1
        builder.file.attrs.update(
            inputPattSize=dim, numLabels=dim, numDims=1, numSeqs=builder.num_seqs, numTimesteps=self._num_frames
        )
        builder.write_labels("labels", self.labels or [])
        for key in builder.frames.keys() - {"data"}:
            declared = self._extra_type[key][0] if key in self._extra_type else None
            dim = declared or builder.frames[key].shape[-1] or 1
            builder.describe_target(key, dim, self._extra_labels.get(key) or ["dummy-label"])


class HDFDatasetWriter(_Writer):
    """Writes a dataset's sequences, with all keys but ``raw`` and ``orth``. An existing file is replaced at the end."""

    def __init__(self, filename: PathLike):
        super().__init__(filename, min_columns=1, may_replace=True)
        self._keys: dict[str, tuple[int, list[str]]] = {}

    def dump_from_dataset(
        self,
        dataset: Dataset,
        epoch: int = 1,
        start_seq: int = 0,
        end_seq: float = math.inf,
        use_progress_bar: bool = True,
        *,
        num_workers: int = 0,
    ) -> None:
        """Append the sequences of an epoch, from position ``start_seq`` to ``end_seq``, both included.

        ``num_workers`` processes share the reading. If reading or writing fails, the file is given up.
        """
        dataset.init_seq_order(epoch=epoch)
        stop = min(dataset.num_seqs_if_known() or math.inf, end_seq + 1)
        count = None if stop == math.inf else max(int(stop) - start_seq, 0)
        with contextlib.closing(dataset.iter_seqs(start=start_seq, num_workers=num_workers)) as seqs:
            chosen = itertools.islice(seqs, count)
            self._add_seqs(dataset, progress(chosen, "Writing", count) if use_progress_bar else chosen)

    def _add_seqs(self, dataset: Dataset, seqs: Iterable[DatasetSeq]) -> None:
        try:
            for seq in seqs:
                arrays = {key: array for key, array in seq.features.items() if key not in ("raw", "orth")}
                if not self._keys:
                    self._keys = {key: (dataset.get_data_dim(key), dataset.labels.get(key) or []) for key in arrays}
                self._builder.add(seq.seq_tag, arrays)
        except BaseException:
            self._builder.discard()
            raise

    def _describe(self) -> None:
        builder = self._builder
        for name in ("data", "size", "labels"):
            builder.file.require_group(f"targets/{name}")
        builder.file.attrs["inputPattSize"] = self._keys.get("data", [1])[0]
        for key, (dim, labels) in self._keys.items():
            if key != "data":
                builder.describe_target(key, dim, labels or [f"{key}-class-{index}" for index in range(dim)])
            elif labels:
                builder.write_labels("labels", labels)
