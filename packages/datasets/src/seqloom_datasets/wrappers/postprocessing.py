"""Changing the sequences of a dataset with the user's functions."""

import inspect
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from seqloom import Dim, Tensor, TensorDict
from seqloom.errors import ConfigError, DataError
from seqloom_datasets.arrays import Array, dtype_name
from seqloom_datasets.base.dataset import NUM_SEEDS
from seqloom_datasets.base.keys import keys_of_templates
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.options import check_count
from seqloom_datasets.wrappers.base import WrapperDataset

_BOOKKEEPING = ("seq_tag", "seq_idx", "complete_frac")


class PostprocessingDataset(WrapperDataset):
    """Applies ``map_seq(item, epoch=, seq_idx=, rng=)`` to each sequence, or ``map_seq_stream(items, epoch=, rng=)``.

    An item is a ``TensorDict`` of NumPy-backed tensors without a batch dim, with the scalars ``seq_tag``, ``seq_idx``
    and ``complete_frac``. A stream may drop, add and reorder items. ``map_outputs`` describes the resulting keys, as
    ``extern_data`` does, if they change. ``map_seq`` runs in the ``num_workers`` processes. A stream runs in one, for
    which those read.
    """

    def __init__(
        self,
        *,
        dataset: Any,
        map_seq: Callable[..., TensorDict] | None = None,
        map_seq_stream: Callable[..., Iterable[TensorDict]] | None = None,
        map_outputs: Mapping[str, Any] | None = None,
        map_seq_stream_preserves_num_seqs: bool | None = None,
        buf_size: int = 1,
        num_workers: int = 0,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        if (function := map_seq or map_seq_stream) is None or (map_seq and map_seq_stream):
            raise ConfigError(f"{self} needs exactly one of map_seq and map_seq_stream.")
        self._map, self._is_stream = _Map(function), map_seq is None
        self.num_workers = check_count(self, "num_workers", num_workers, least=0)
        if map_seq_stream_preserves_num_seqs is None:
            map_seq_stream_preserves_num_seqs = self._map.preserves_num_seqs
        self._keeps_count = not self._is_stream or map_seq_stream_preserves_num_seqs
        self._wrap(dataset)
        self._sparse_dims = {
            key: Dim(info.dim, name=f"{key}_sparse")
            for key, info in self._key_infos.items()
            if info.sparse and info.dim
        }
        self._checks_outputs = map_outputs is not None
        if map_outputs is not None:
            infos = keys_of_templates(map_outputs, "map_outputs")
            self._set_keys({key: info for key, info in infos.items() if key not in _BOOKKEEPING})
        self._rng = np.random.RandomState(0)

    def _can_jump(self) -> bool:
        return not self._is_stream and super()._can_jump()

    def _can_be_split(self) -> bool:
        return not self._is_stream and super()._can_be_split()

    def have_corpus_seq_idx(self) -> bool:
        return not self._is_stream and super().have_corpus_seq_idx()

    def _epoch_lengths(self) -> None:
        return None

    def _requested_workers(self) -> int:
        return max(self.num_workers, super()._requested_workers())

    @property
    def num_seqs(self) -> int:
        return self.dataset.num_seqs if self._keeps_count else super(WrapperDataset, self).num_seqs

    def _convert(self, seq: DatasetSeq) -> DatasetSeq:
        has_index = self.dataset.have_corpus_seq_idx()
        self._rng.seed(self._seed(self.dataset.get_corpus_seq_idx(seq.seq_idx) if has_index else seq.seq_idx))
        try:
            item = self._map(self._to_item(seq), epoch=self.epoch or 1, seq_idx=seq.seq_idx, rng=self._rng)
        except Exception as error:
            error.add_note(f"In map_seq of {self}, for sequence {seq.seq_tag!r}.")
            raise
        return self._to_seq(item, seq)

    def _iterate(self, num_workers: int) -> Generator[DatasetSeq, None, None]:
        if not self._is_stream:
            yield from super()._iterate(num_workers)
            return
        latest, done = DatasetSeq(0, {}), 0.0

        def items() -> Iterator[TensorDict]:
            nonlocal latest
            for latest in self.dataset.iter_seqs(num_workers=num_workers):
                yield self._to_item(latest)

        try:
            for item in self._map(items(), epoch=self.epoch or 1, rng=np.random.RandomState(self._seed(-1))):
                seq = self._to_seq(item, latest)
                if seq.complete_frac is not None:
                    seq.complete_frac = done = max(done, seq.complete_frac)
                yield seq
        except Exception as error:
            error.add_note(f"In map_seq_stream of {self}, which had read up to sequence {latest.seq_tag!r}.")
            raise

    def _seed(self, index: int) -> int:
        # Offset by the depth, so that the draws are independent of those of the datasets inside.
        return (self.seed_for_seq(index) + _depth(self)) % NUM_SEEDS

    def _to_item(self, seq: DatasetSeq) -> TensorDict:
        scalars = {"seq_tag": np.array(seq.seq_tag), "seq_idx": np.array(seq.seq_idx, np.int32)}
        if seq.complete_frac is not None:
            scalars["complete_frac"] = np.array(seq.complete_frac, np.float32)
        return TensorDict({key: self._tensor(key, array) for key, array in (seq.features | scalars).items()})

    def _tensor(self, key: str, array: Array) -> Tensor:
        sizes = (None, *array.shape[1:])[: array.ndim]
        dims = [Dim(size, name=f"{key}_dim{axis}" if axis else f"{key}_frame") for axis, size in enumerate(sizes)]
        sparse_dim = self._sparse_dims.get(key)
        feature_dim = dims[-1] if array.ndim > 1 and sparse_dim is None else None
        return Tensor(
            key, dims, dtype_name(array.dtype), sparse_dim=sparse_dim, feature_dim=feature_dim, raw_tensor=array
        )

    def _to_seq(self, item: Any, source: DatasetSeq) -> DatasetSeq:
        """The sequence of a resulting item. Bookkeeping that the item lacks is taken from its ``source``."""
        if not isinstance(item, TensorDict):
            raise DataError(f"The map of {self} must give a TensorDict, but gave {item!r:.80} for {source.seq_tag!r}.")
        arrays = {key: np.asarray(tensor.raw_tensor) for key, tensor in item.data.items()}
        tag = str(arrays.get("seq_tag", source.seq_tag))
        for key, info in self._key_infos.items():
            if key not in arrays:
                raise DataError(
                    f"The map of {self} gave no {key!r} for {tag!r}. List the keys it gives in map_outputs."
                )
            found = dtype_name(arrays[key].dtype), arrays[key].ndim
            if self._checks_outputs and found != (info.dtype, info.rank):
                raise DataError(
                    f"The map of {self} gave {key!r} as {found[0]} of rank {found[1]} for {tag!r}, "
                    f"but map_outputs says {info.dtype} of rank {info.rank}."
                )
        done = float(arrays["complete_frac"]) if self._is_stream and "complete_frac" in arrays else source.complete_frac
        return DatasetSeq(source.seq_idx, {key: arrays[key] for key in self._key_infos}, None, tag, done)


class LaplaceOrdering:
    """A ``map_seq_stream`` that sorts consecutive bins of sequences by length: up, down, up and so on."""

    preserves_num_seqs = True

    def __init__(self, num_seqs_per_bin: int, length_key: str = "data"):
        self.num_seqs_per_bin = check_count("LaplaceOrdering", "num_seqs_per_bin", num_seqs_per_bin)
        self.length_key = length_key

    def __call__(self, iterator: Iterable[TensorDict], **kwargs: Any) -> Iterator[TensorDict]:
        """The same items, sorted within each bin."""
        items = iter(iterator)
        for descending in itertools.cycle([False, True]):
            if not (part := list(itertools.islice(items, self.num_seqs_per_bin))):
                return
            # The epoch's progress stays in the order of arrival.
            shares = [item.data.get("complete_frac") for item in part]
            part.sort(key=lambda item: len(item[self.length_key].raw_tensor), reverse=descending)
            for item, share in zip(part, shares, strict=True):
                if share is not None:
                    item.data["complete_frac"] = share
                yield item


class Sequential:
    """Several maps of one kind, applied from left to right."""

    def __init__(self, *postprocessing_funcs: Callable[..., Any]):
        self._maps = [_Map(function) for function in postprocessing_funcs]
        self.preserves_num_seqs = all(each.preserves_num_seqs for each in self._maps)

    def __call__(self, arg: Any, **kwargs: Any) -> Any:
        """An item or a stream of them, after all the maps."""
        for each in self._maps:
            arg = each(arg, **kwargs)
        return arg


class _Map:
    """A user's function, which is given only the keywords that it takes."""

    def __init__(self, function: Callable[..., Any]):
        if not callable(function):
            raise ConfigError(f"A map of a PostprocessingDataset must be a function, not {function!r:.80}.")
        self.function, self.preserves_num_seqs = function, getattr(function, "preserves_num_seqs", False)
        parameters = inspect.signature(function).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self._names = None if takes_all else set(parameters)

    def __call__(self, argument: Any, **keywords: Any) -> Any:
        if self._names is not None:
            keywords = {name: value for name, value in keywords.items() if name in self._names}
        return self.function(argument, **keywords)


def _depth(dataset: object) -> int:
    return 1 + _depth(dataset.dataset) if isinstance(dataset, WrapperDataset) else 0
