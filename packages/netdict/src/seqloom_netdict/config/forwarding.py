"""What ``task = "forward"`` does unless the config has ``forward_data`` or a ``forward_callback``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_datasets import Dataset, init_dataset
from seqloom_engine import HDFWriter
from seqloom_netdict.config.options import Options


class Forwarding:
    """The file's name follows from the checkpoint, and its labels from the dataset. Both are known only late."""

    def __init__(self) -> None:
        self.epoch = 1
        self.labels: Sequence[str] = ()

    def _dataset(self, entries: Mapping[str, Any], target: str, spec: Any) -> Dataset:
        """``eval``, in the order that it has in an evaluation."""
        defaults = {"seq_ordering": "sorted", "random_seed_offset": entries.get("dataset_random_seed_offset")}
        dataset = init_dataset(spec, default_kwargs={"name": "eval", **defaults})
        self.labels = dataset.labels.get(target) or ()
        return dataset

    def defaults(self, entries: Mapping[str, Any], options: Options, spec: Any) -> dict[str, Any]:
        """The defaults of the engine's options, where ``spec`` describes the dataset ``eval``."""
        defaults: dict[str, Any] = {"sort_dataset": False, "forward_callback": _Writer(self, options)}
        if spec is not None:
            defaults["forward_data"] = lambda: self._dataset(entries, options.target, spec)
        if entries.get("task") == "forward" and options.epoch:
            defaults["load_epoch"] = options.epoch
        return defaults


class _Writer(HDFWriter):
    def __init__(self, forwarding: Forwarding, options: Options):
        super().__init__(options.output_file or "")
        self._forwarding, self._options = forwarding, options

    def init(self, *, model: Any) -> None:
        self.path = Path(self._options.output_file or f"dump-fwd-epoch-{self._forwarding.epoch}.hdf")
        if self.path.exists() and not self._options.forward_override_hdf_output:
            raise ConfigError(
                f"{self.path} exists already. Remove it, change output_file, or set forward_override_hdf_output = True."
            )
        super().init(model=model)

    def process_seq(self, *, seq_tag: str, outputs: sl.TensorDict) -> None:
        labels = self._forwarding.labels
        self.labels = labels if len(labels) == outputs[self.key].dim else None
        super().process_seq(seq_tag=seq_tag, outputs=outputs)
