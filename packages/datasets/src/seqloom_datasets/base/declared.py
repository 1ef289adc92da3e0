"""The base of the built-in datasets."""

from collections.abc import Mapping
from typing import Any

from seqloom_datasets.base.cached import CachedDataset2
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.base.keys import KeyInfo
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.options import is_built_in


class DeclaredDataset(CachedDataset2):
    """A dataset that declares its keys beforehand, and whose ``_collect_single_seq`` may allow random access."""

    _bypassed: tuple[str, ...] = (
        "load_seqs",
        "_load_seqs",
        "_collect_single_seq",
        "get_data",
        "get_tag",
        "get_data_keys",
    )
    """The methods that planning and parallel reading take for granted, or do not call."""
    _customized = False
    """Whether a user's subclass overrides one of them. It is then read in order, through the protocol."""

    def __init_subclass__(cls, **kwargs: Any):
        super().__init_subclass__(**kwargs)
        cls._customized = not all(is_built_in(getattr(cls, name)) for name in cls._bypassed)

    def __init__(self, **kwargs: Any):
        super().__init__(**kwargs)
        self._key_infos: dict[str, KeyInfo] = {}

    def _set_keys(self, infos: Mapping[str, KeyInfo]) -> None:
        """Say which keys the sequences have."""
        self._key_infos = dict(infos)
        self.num_outputs = {key: (info.dim, info.rank) for key, info in infos.items()}
        self.num_inputs = (infos["data"].dim or 0) if "data" in infos else 0
        self.labels = {key: info.labels for key, info in infos.items() if info.labels is not None}

    def _can_jump(self) -> bool:
        """Whether ``_collect_single_seq`` takes positions in any order."""
        return False

    def _has_random_access(self) -> bool:
        return not self._customized and self._can_jump()

    def _load_seqs(self, start: int, end: int) -> None:
        if not self._can_jump():
            super()._load_seqs(start, end)

    def _get_seq(self, seq_idx: int) -> DatasetSeq:
        if seq_idx not in self._held_seqs and self._can_jump() and (seq := self._collect_single_seq(seq_idx)):
            self._held_seqs = {seq_idx: seq}
        return self._held_seqs.get(seq_idx) or super()._get_seq(seq_idx)

    def _read_seq_at(self, seq_idx: int) -> DatasetSeq:
        if self._customized:
            return Dataset._read_seq_at(self, seq_idx)
        self._load_seqs(seq_idx, seq_idx + 1)
        seq = self._collect_single_seq(seq_idx) if self._can_jump() else self._get_seq(seq_idx)
        assert seq is not None
        if seq.complete_frac is None and (total := self.num_seqs_if_known()):
            seq.complete_frac = (seq_idx + 1) / total
        return seq

    def get_data_keys(self) -> list[str]:
        return list(dict.fromkeys([*self._key_infos, *self.num_outputs]))

    def get_data_dtype(self, key: str) -> str:
        return self._key_infos[key].dtype if key in self._key_infos else Dataset.get_data_dtype(self, key)

    def get_data_shape(self, key: str) -> list[int | None]:
        return list(self._key_infos[key].shape) if key in self._key_infos else super().get_data_shape(key)

    def is_data_sparse(self, key: str) -> bool:
        return self._key_infos[key].sparse if key in self._key_infos else super().is_data_sparse(key)
