"""The checkpoints under one ``model`` prefix."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

SUFFIXES = (".safetensors", ".pt")
"""The formats of weights, whichever backend wrote them."""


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
        formats = (ModelFiles(self.prefix, suffix) for suffix in (*SUFFIXES, self.suffix))
        return {e: files.weights(e) for files in formats for e in files.epochs() if files.weights(e).exists()}


def with_suffix(name: str, preferred: str) -> Path:
    """The file that ``name`` means. A config may leave out the suffix."""
    candidates = (Path(name + suffix) for suffix in ("", preferred, *SUFFIXES))
    return next((path for path in candidates if path.is_file()), Path(name))


def epoch_in_name(name: str | Path) -> int | None:
    """The epoch in a name such as ``net/epoch.012.pt``."""
    numbers = re.findall(r"\.(\d+)(?=\.|$)", Path(name).name)
    return int(numbers[-1]) if numbers else None
