"""The options that a config with a network dict has beside the engine's. docs/netdict.md explains them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqloom.errors import ConfigError
from seqloom_netdict.schema import FileName, option_names, read_options


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Those that the network and its inputs follow from."""

    network: Mapping[str, Any] | None = None
    extern_data: Mapping[str, Any] | None = None
    num_inputs: int | None = None
    num_outputs: int | Sequence[int] | Mapping[str, Any] | None = None
    default_input: str = "data"
    target: str = "classes"
    behavior_version: int = 0
    mask_padding: bool = False
    forward_output_layer: str | None = None


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """All of them, checked."""

    use_tensorflow: bool = False
    adam: bool = False
    nadam: bool = False
    momentum: float = 0.0
    optimizer_epsilon: float = 1e-16
    epoch: int | None = None
    forward_batch_size: float | Mapping[str, float] | None = None
    output_file: FileName | None = None
    forward_override_hdf_output: bool = False


def parse_options(entries: Mapping[str, Any]) -> Options:
    """Check the entries that are among the options. None stands for the default."""
    given = {name: entries[name] for name in option_names(Options) if entries.get(name) is not None}
    values, problems = read_options(Options, given)
    if problems:
        raise ConfigError("\n".join(f"{problem}." for problem in problems))
    return Options(**values)
