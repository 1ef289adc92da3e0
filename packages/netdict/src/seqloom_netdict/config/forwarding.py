"""What ``task = "forward"`` does unless the config has ``forward_data`` or a ``forward_callback``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_datasets import Dataset, init_dataset
from seqloom_engine import HdfWriter


class Forwarding:
    """The file's name follows from the checkpoint, and its labels from the dataset. Both are known only late."""

    def __init__(self) -> None:
        self.epoch = 1
        self.labels: Sequence[str] = ()

    def _dataset(self, entries: Mapping[str, Any], spec: Any) -> Dataset:
        """``eval``, in the order that it has in an evaluation."""
        defaults = {"seq_ordering": "sorted", "random_seed_offset": entries.get("dataset_random_seed_offset")}
        dataset = init_dataset(spec, default_kwargs={"name": "eval", **defaults})
        self.labels = dataset.labels.get(entries.get("target") or "classes") or ()
        return dataset

    def options(self, entries: Mapping[str, Any], spec: Any) -> dict[str, Any]:
        """The defaults of the engine's options, where ``spec`` describes the dataset ``eval``."""
        options: dict[str, Any] = {"sort_dataset": False, "forward_callback": _Writer(self, entries)}
        if spec is not None:
            options["forward_data"] = lambda: self._dataset(entries, spec)
        if entries.get("task") == "forward" and entries.get("epoch"):
            options["load_epoch"] = entries["epoch"]
        return options


class _Writer(HdfWriter):
    def __init__(self, forwarding: Forwarding, entries: Mapping[str, Any]):
        super().__init__(entries.get("output_file") or "")
        self._forwarding, self._entries = forwarding, entries

    def init(self, *, model: Any) -> None:
        self.path = Path(self._entries.get("output_file") or f"dump-fwd-epoch-{self._forwarding.epoch}.hdf")
        if self.path.exists() and not self._entries.get("forward_override_hdf_output"):
            raise ConfigError(
                f"{self.path} exists already. Remove it, change output_file, or set forward_override_hdf_output = True."
            )
        super().init(model=model)

    def process_seq(self, *, seq_tag: str, outputs: sl.TensorDict) -> None:
        labels = self._forwarding.labels
        self.labels = labels if len(labels) == outputs[self.key].dim else None
        super().process_seq(seq_tag=seq_tag, outputs=outputs)
