"""Named choices that change how ops and modules behave.

The defaults are the correct, current behaviour. The other values exist so that models which were trained with an older
behaviour keep their numbers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from seqloom.errors import ArgumentError, ConfigError, did_you_mean

__all__ = ["MASKING_OPS", "Switches", "get_switches", "switches_ctx"]

MASKING_OPS = frozenset({"conv", "transposed_conv", "pool", "stft", "window", "scatter"})
"""All that ``Switches.masked_ops`` can name."""


@dataclass(frozen=True, kw_only=True)
class Switches:
    """One value for each choice."""

    packing: bool | Literal["auto"] = "auto"
    """Whether embeddings, linear layers and convolutions drop the padding. "auto" does where that saves time."""
    dropout_broadcast: bool = True
    """The built-in layers draw one dropout mask over the features, and share it over batch and time."""
    att_dropout_broadcast: bool = False
    """Attention dropout draws a mask over the keys only."""
    decoder_ties_embedding: bool = True
    """By default a Transformer decoder shares and scales its embedding, and applies input dropout."""
    pad_each_sequence: bool = True
    """``pad`` appends at each sequence's own end, and not behind the padding."""
    strict_tensor_bool: bool = True
    """``bool(tensor)`` raises, and is not just true."""
    masked_ops: frozenset[str] = MASKING_OPS
    """The ops that keep the padding out of their windows or bins. A set, tuple or list is converted."""
    consistent_same_padding: bool = True
    """Strided "same" padding does not depend on the longest sequence of the batch."""
    scatter_masking: bool = True
    """Every mode of ``scatter`` ignores padded indices."""
    module_output_keeps_dtype: bool = True
    """Under mixed precision, linear layers give the low precision and norms that of their input."""
    specaugment_masks_per_sequence: bool = True
    """SpecAugment counts its time masks from each sequence's own length."""
    conformer_norm_masking: bool = True
    """The Conformer's batch norm ignores the padding."""
    batch_norm_distributed: bool = False
    """By default, the statistics of a batch norm cover the batches of all processes."""
    moments_in_float32: bool = True
    """``moments`` of half-precision input are computed in float32."""
    moments_unmasked_mean: bool = True
    """``moments(use_mask=False)`` leaves the mean unmasked too."""

    def __post_init__(self) -> None:
        if self.packing not in (True, False, "auto"):
            raise ConfigError(f'packing must be True, False or "auto", not {self.packing!r}.')
        ops = self.masked_ops
        if not isinstance(ops, frozenset | set | tuple | list) or not MASKING_OPS.issuperset(map(str, ops)):
            raise ConfigError(f"masked_ops must be a set of some of {sorted(MASKING_OPS)}, not {ops!r}.")
        object.__setattr__(self, "masked_ops", frozenset(ops))  # Trainers use the switches as a key.

    @property
    def padding_leaks(self) -> bool:
        """Whether results depend on the padding on purpose, in which case it has to be computed."""
        return self.masked_ops != MASKING_OPS or not self.conformer_norm_masking


SwitchSource = Callable[[], Switches]

_NAMES = frozenset(switch.name for switch in fields(Switches))
_DEFAULTS = Switches()
_source: SwitchSource | None = None


def get_switches() -> Switches:
    """The switches in force."""
    return _DEFAULTS if _source is None else _source()


def set_switch_source(source: SwitchSource | None) -> SwitchSource | None:
    """Ask ``source`` whenever a switch is needed, or use the defaults if it is None. Returns the previous source."""
    global _source
    previous, _source = _source, source
    return previous


@contextmanager
def switches_ctx(**changes: Any) -> Iterator[Switches]:
    """Change some switches inside a ``with`` block: ``with sl.switches_ctx(packing=False): ...``."""
    if unknown := changes.keys() - _NAMES:
        name = min(unknown)
        raise ArgumentError(f"switches_ctx got {name!r}, which is no switch.{did_you_mean(name, _NAMES)}")
    switches = replace(get_switches(), **changes)
    previous = set_switch_source(lambda: switches)
    try:
        yield switches
    finally:
        set_switch_source(previous)
