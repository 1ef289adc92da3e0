"""What ``task = "forward"`` does without a ``forward_callback``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine import HdfWriter


def hdf_writer(entries: Mapping[str, Any], epoch: int) -> HdfWriter:
    path = Path(entries.get("output_file") or f"dump-fwd-epoch-{epoch}.hdf")
    if path.exists() and not entries.get("forward_override_hdf_output"):
        raise ConfigError(
            f"{path} exists already. Remove it, change output_file, or set forward_override_hdf_output = True."
        )
    return HdfWriter(path)
