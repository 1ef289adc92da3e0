"""Finding the first module whose output for a sequence depends on anything but that sequence."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

import seqloom as sl
from seqloom.training import Feed, Step, StepInfo, Trainer
from seqloom_datasets.arrays import Array

_SAME_SHAPES_TOLERANCE = 1e-5
_OTHER_SHAPES_TOLERANCE = {False: 2e-3, True: 5e-2}
"""Relative to the largest value, by whether half precision is in use. Other shapes take other kernels."""


class Leak(NamedTuple):
    description: str
    matters: bool
    """False if it stays within what modules return besides their main output, such as a state that nobody uses."""


class _Key(NamedTuple):
    what: str
    call: int
    place: int
    """Among the arrays that the call returned."""


@dataclass(frozen=True)
class _Record:
    """An array that a module returned."""

    values: Array
    batch_axis: int | None
    """None for a raw array, whose axes have to be guessed."""


def most_padded_row(feed: Feed) -> tuple[int, int]:
    """The sequence that is padded in the most inputs, and their number."""
    padded = sum(((lengths < lengths.max()).astype(int) for lengths in feed.lengths.values()), np.zeros(len(feed), int))
    return int(padded.argmax()), int(padded.max())


def find_leak(trainer: Trainer, step: Step, feed: Feed, info: StepInfo) -> Leak | None:
    """Run one sequence in its batch, with other padding, with other mates and alone. Gives the first difference."""
    row, _ = most_padded_row(feed)
    record = partial(_record, trainer, step, info)
    batched, alone = record(feed), record(feed.select([row]))
    is_half = bool(trainer.options.mixed_precision or "16" in (trainer.options.default_float_dtype or ""))
    other_padding, other_mates = (record(_disturbed(feed, step, row, padding=padding)) for padding in (True, False))
    variants = [
        ("the values in the padding", other_padding, row, _SAME_SHAPES_TOLERANCE),
        ("the other sequences of the batch", other_mates, row, _SAME_SHAPES_TOLERANCE),
        ("the amount of padding, or the batch size", alone, 0, _OTHER_SHAPES_TOLERANCE[is_half]),
    ]
    leaks = []
    for key, reference in batched.items():
        if key not in alone or (axis := _batch_axis(reference, alone[key], len(feed))) is None:
            continue
        # Alone, the sequence has no padding, so the shape there tells which part of each array is real.
        real = tuple(map(slice, alone[key].values.take(0, axis).shape))
        expected = reference.values.take(row, axis)[real]
        for cause, records, place, tolerance in variants:
            change = _change(expected, records[key].values.take(place, axis)[real]) if key in records else 0
            if change > tolerance:
                effect = f"for sequence {str(feed.tags[row])!r}, it changes by {change:.1%}"
                leaks.append(Leak(f"{key.what} depends on {cause}: {effect}.", matters=key.place == 0))
    return Leak(leaks[0].description, any(leak.matters for leak in leaks)) if leaks else None


def _record(trainer: Trainer, step: Step, info: StepInfo, feed: Feed) -> dict[_Key, _Record]:
    """The float outputs of all modules in the order in which they return, and then the step's own results."""
    records: dict[_Key, _Record] = {}
    seen: Counter[str] = Counter()
    names = {
        id(module): f"The output of {f'the module {path}' if path else 'the model'} ({type(module).__name__})"
        for path, module in trainer.named_modules().items()
    }

    def note(what: str, value: Any) -> None:
        seen[what] += 1
        for place, record in enumerate(_records_of(trainer, value)):
            records[_Key(what, seen[what], place)] = record

    def watch(frame: FrameType, event: str, value: Any) -> None:
        is_result = event == "return" and frame.f_code.co_name in ("__call__", "forward")
        if is_result and (what := names.get(id(frame.f_locals.get("self")))):
            note(what, value)

    # Python's profiling hook sees the modules of any framework, and changes none of them.
    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        (trainer.forward_step if step.is_forward else trainer.eval_step)(step, feed, info)
    finally:
        sys.setprofile(previous)
    ctx = sl.get_run_ctx()
    for name, loss in ctx.losses.items():
        note(f"The loss {name!r}", None if loss.as_error else loss.loss)
    for name, output in ctx.outputs.data.items():
        note(f"The output {name!r}", output)
    return records


def _records_of(trainer: Trainer, value: Any) -> Iterator[_Record]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _records_of(trainer, item)
    elif isinstance(value, sl.Tensor):
        if "float" in value.dtype and sl.batch_dim in value.dims:
            values = value.backend.to_numpy(value.copy_masked(0).raw_tensor)
            yield _Record(np.array(values), value.dims.index(sl.batch_dim))
    elif isinstance(value, trainer.backend.array_types) and "float" in trainer.backend.dtype(value):
        yield _Record(np.array(trainer.backend.to_numpy(value)), None)


def _batch_axis(batched: _Record, alone: _Record, batch_size: int) -> int | None:
    if batched.batch_axis is not None or batched.values.ndim != alone.values.ndim:
        return batched.batch_axis
    sizes = list(zip(batched.values.shape, alone.values.shape, strict=True))
    return sizes.index((batch_size, 1)) if (batch_size, 1) in sizes else None


def _disturbed(feed: Feed, step: Step, row: int, *, padding: bool) -> Feed:
    """The batch with other values in all of its padding, or else in the real frames of every sequence but ``row``."""
    rng, data = np.random.default_rng(0), dict(feed.data)
    for key, array in feed.data.items():
        classes = step.inputs[key].sparse_dim
        if array.dtype.kind == "f":
            other = array + (1 + array.std()) * rng.uniform(0.5, 1.5, array.shape)
        elif array.dtype.kind in "iu" and classes is not None and classes.dimension:
            other = (array.astype("int64") + 1) % min(classes.dimension, np.iinfo(array.dtype).max)
        else:
            continue
        is_real = np.ones((len(feed), 1)[: array.ndim], bool)
        if key in feed.lengths:
            is_real = np.arange(array.shape[1]) < feed.lengths[key][:, None]
        chosen = ~is_real if padding else (is_real.T & (np.arange(len(feed)) != row)).T
        data[key] = np.where(chosen.reshape(chosen.shape + (1,) * (array.ndim - chosen.ndim)), other, array).astype(
            array.dtype
        )
    return replace(feed, data=data)


def _change(expected: Array, actual: Array) -> float:
    """The largest difference, relative to the largest value."""
    is_finite = np.isfinite(expected)
    if expected.shape != actual.shape or (is_finite != np.isfinite(actual)).any():
        return 1.0
    expected, actual = expected[is_finite], actual[is_finite]
    return float(np.abs(actual - expected).max(initial=0) / max(np.abs(expected).max(initial=0), 1e-6))
