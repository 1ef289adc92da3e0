"""The learning-rate file. It looks like Python, for the tools that evaluate it, but here it is only parsed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqloom.errors import DataError, did_you_mean
from seqloom_datasets.files import read_whole, reading
from seqloom_datasets.literals import Call, parse_dict
from seqloom_engine.storage.atomic import replacing

MAX_BYTES = 32 * 2**20
_META = ":meta:"
_ARGUMENTS = ("learningRate", "error", "meta")


@dataclass
class EpochData:
    """One epoch's entry. An epoch that is only planned has no scores."""

    learning_rate: float | None
    """None until it is decided."""
    scores: dict[str, float] = field(default_factory=dict)
    """Under keys such as ``dev_loss_ce``."""
    meta: dict[str, Any] = field(default_factory=dict)
    """Facts about the run, such as ``global_train_step``. The file has them under keys that start with ``:meta:``."""


def write_rate_file(path: Path, epochs: Mapping[int, EpochData]) -> None:
    """Replace the file. Other tools know only the keywords ``learningRate`` and ``error``."""
    lines = ["{"]
    for epoch, data in sorted(epochs.items()):
        entries = {**data.scores, **{_META + key: value for key, value in data.meta.items()}}
        body = "".join(f"\n{key!r}: {value!r}," for key, value in sorted(entries.items())) + ("\n" if entries else "")
        lines.append(f"{epoch}: EpochData(learningRate={data.learning_rate!r}, error={{{body}}}),")
    with replacing(path) as temporary:
        temporary.write_text("\n".join([*lines, "}\n"]), encoding="utf-8")


def read_rate_file(path: str | Path) -> dict[int, EpochData]:
    """The entry of each epoch in a ``learning_rate_file``, by the epoch's number.

    The file is parsed, never evaluated. A fault raises ``DataError``, which names its line.
    """
    source, epochs = f"The learning-rate file {path}", {}
    with reading(path), Path(path).open("rb") as file:
        text = read_whole(file, source, MAX_BYTES)
    for line, epoch, value in parse_dict(text if text.strip() else "{}", source, calls=["EpochData"]):
        place = f"{source}, line {line}"
        if type(epoch) is not int or not isinstance(value, Call):
            raise DataError(
                f"{place}: expected an epoch's number and EpochData(...), got {epoch!r:.40}: {value!r:.80}."
            )
        if epoch in epochs:
            raise DataError(f"{place}: epoch {epoch} is there twice.")
        epochs[epoch] = _epoch_data(value, place)
    return epochs


def _epoch_data(call: Call, place: str) -> EpochData:
    arguments = dict(zip(_ARGUMENTS[:2], call.args, strict=False))
    arguments |= {"learningRate" if name == "learning_rate" else name: value for name, value in call.kwargs.items()}
    if unknown := [name for name in arguments if name not in _ARGUMENTS]:
        raise DataError(f"{place}: EpochData has no {unknown[0]:.40}.{did_you_mean(unknown[0], _ARGUMENTS)}")
    if len(arguments) < len(call.args) + len(call.kwargs):
        raise DataError(f"{place}: EpochData takes one learningRate and one error.")
    rate, error, meta = map(arguments.get, _ARGUMENTS)
    data = EpochData(None if rate is None else _number(rate, "learningRate", place), meta=_entries(meta, "meta", place))
    is_one_score = isinstance(error, int | float)
    for key, value in ({"old_format_score": error} if is_one_score else _entries(error, "error", place)).items():
        if key.startswith(_META):
            data.meta[key.removeprefix(_META)] = value
        elif value is not None:
            data.scores[key] = _number(value, key, place)
    return data


def _entries(value: Any, name: str, place: str) -> dict[str, Any]:
    entries = {} if value is None else value
    if not isinstance(entries, dict) or not all(isinstance(key, str) for key in entries):
        raise DataError(f"{place}: {name} must be a dict of names and numbers, not {value!r:.80}.")
    return entries


def _number(value: Any, name: str, place: str) -> float:
    if type(value) not in (int, float):
        raise DataError(f"{place}: {name:.80} must be a number such as 0.001, not {value!r:.80}.")
    return float(value)
