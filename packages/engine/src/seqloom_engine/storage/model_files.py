"""The checkpoints under one ``model`` prefix."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from seqloom_engine.plugins import TENSORFLOW_SUFFIX, checkpoint_readers

SUFFIXES = (".safetensors", ".pt")
"""The formats of weights, whichever backend wrote them. Those that plugins read are foreign."""
_OTHER_TENSORFLOW_FILES = re.compile(r"\.(meta|data-\d+-of-\d+)$")


@dataclass(frozen=True)
class ModelFiles:
    """``PREFIX.007.pt`` holds the weights after epoch 7, and ``PREFIX.007.opt.pt`` the optimizer's state."""

    prefix: str
    suffix: str

    def weights(self, epoch: int) -> Path:
        return Path(f"{self.prefix}.{epoch:03d}{self.suffix}")

    def optimizer(self, epoch: int) -> Path:
        return Path(f"{self.prefix}.{epoch:03d}.opt{self.suffix}")

    def existing(self, epoch: int) -> list[Path]:
        """Those of the epoch's two files that are there."""
        return [path for path in (self.weights(epoch), self.optimizer(epoch)) if path.exists()]

    def epochs(self) -> list[int]:
        """The epochs that have either file, in ascending order."""
        folder, name = os.path.split(self.prefix)
        pattern = re.compile(rf"{re.escape(name)}\.(\d{{3,}})(?:\.opt)?{re.escape(self.suffix)}")
        return sorted({int(match[1]) for path in Path(folder).glob("*") if (match := pattern.fullmatch(path.name))})

    def epochs_in_any_format(self) -> dict[int, Path]:
        """The weights of each epoch, in our own format if there is a choice."""
        return self._weights_by_epoch(*checkpoint_readers(), *SUFFIXES, self.suffix)

    def foreign_epochs(self) -> dict[int, Path]:
        """The weights that another program has written."""
        return self._weights_by_epoch(*checkpoint_readers())

    def _weights_by_epoch(self, *suffixes: str) -> dict[int, Path]:
        formats = (ModelFiles(self.prefix, suffix) for suffix in suffixes)
        return {e: files.weights(e) for files in formats for e in files.epochs() if files.weights(e).exists()}


def with_suffix(name: str, preferred: str = "") -> Path:
    """The file that ``name`` means. It may lack the suffix, or be any of the files of a TensorFlow checkpoint."""
    name = _OTHER_TENSORFLOW_FILES.sub(TENSORFLOW_SUFFIX, name)
    candidates = (Path(name + suffix) for suffix in ("", preferred, *SUFFIXES, *checkpoint_readers()))
    return next((path for path in candidates if path.is_file()), Path(name))


def epoch_in_name(name: str | Path) -> int | None:
    """The epoch in a name such as ``net/epoch.012.pt``."""
    numbers = re.findall(r"\.(\d+)(?=\.|$)", Path(name).name)
    return int(numbers[-1]) if numbers else None
