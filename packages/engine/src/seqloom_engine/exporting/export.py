"""Exporting a forward step, and keeping the result only if it agrees with the original."""

import math
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqloom.errors import ArgumentError, SeqloomError
from seqloom.training import ExportError, Feed, FlatStep, Outputs, Step, StepInfo, Trainer
from seqloom.training.export import Arrays, Port
from seqloom_engine.exporting.comparison import differences
from seqloom_engine.exporting.samples import Sampler
from seqloom_engine.log import log
from seqloom_engine.storage.atomic import WriteError, move_into, require_free

Run = Callable[[Feed], Outputs]

_EXAMPLE = (0.5, 0.33, 0.41)
_CHECKS = (((0.3,), 0), ((0.63, 1.0, 0.01, 0.17, 0.9), 0), ((0.7, 0.7), 0), ((0.2, 0.55), 2))
"""Batches, as each sequence's share of the most positions, and the spare padding."""
_SHORTEST = (0.0,)
"""One more check, unless the original cannot take so little."""
_SIGNAL_LENGTHS = (1_000, 8_000, 48_000)
_ENOUGH_FRAMES = 4
_MIN_LENGTH = 16


def export_step(
    trainer: Trainer, step: Step, info: StepInfo, path: Path, *, force: bool, length: int, tolerance: float
) -> None:
    """See ``Engine.export``."""
    for name, value, minimum in (("length", length, _MIN_LENGTH), ("tolerance", tolerance, 0)):
        if not value >= minimum:
            raise ArgumentError(f"{name} must be at least {minimum}, not {value}.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise ExportError(f"{path} holds the working directory. Name the export itself, and not its folder.")
    require_free(path, force=force, may_be_folder=True)
    exporter = trainer.exporter()
    trainer.start_pass(training=False)

    def run(feed: Feed) -> Outputs:
        try:
            return trainer.forward_step(step, feed, info)
        except Exception as error:
            error.add_note(f"forward_step raised this on {_describe_batch(feed)}. --length sets the longest.")
            raise

    sampler = _with_long_enough_signals(Sampler(step.inputs, list(step.inputs.data), length, length), run)
    sampler = _without_unused_keys(sampler, run)
    example = sampler.draw(_EXAMPLE)
    flat = FlatStep(step, info, example, run(example))
    if not flat.outputs:
        raise ExportError("forward_step marks no output, so there is nothing to export.")
    feeds = [sampler.draw(*batch) for batch in _CHECKS]
    if _attempt(run, shortest := sampler.draw(_SHORTEST)) is not None:
        feeds.append(shortest)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        staged = Path(folder, path.name)
        try:
            exporter.write(flat, flat.name_inputs(example), staged)
        except OSError as error:
            raise WriteError(f"Cannot write {path}: {error}") from error
        except Exception as error:
            raise _refusal(error, exporter.format).with_traceback(error.__traceback__) from error
        try:
            exported = exporter.load(staged)
        except Exception as error:
            raise ExportError(f"The export cannot be opened, and was not kept: {_summary(error)}") from error
        largest = max(_check(flat, run, exported, feed, tolerance) for feed in feeds)
        move_into(Path(folder), path.parent)
    log.info(_describe("Inputs", flat.inputs))
    log.info(_describe("Outputs", flat.outputs))
    log.info(f"Wrote {path}. On {len(feeds)} other batches it differs from the original by at most {largest:.1e}.")


def _with_long_enough_signals(sampler: Sampler, run: Run) -> Sampler:
    """A waveform of a few samples would give no frames, and so a check of nothing."""
    for longer in _SIGNAL_LENGTHS if sampler.signal_dims() else ():
        if (outputs := _attempt(run, sampler.draw(_EXAMPLE))) is not None:
            values, sizes = outputs.arrays[: len(outputs.templates)], outputs.arrays[len(outputs.templates) :]
            if any(len(np.unique(x)) > 1 for x in values) and all(n.max() >= _ENOUGH_FRAMES for n in sizes):
                break
        sampler = replace(sampler, signal_length=max(longer, sampler.length))
    return sampler


def _without_unused_keys(sampler: Sampler, run: Run) -> Sampler:
    """Leave out each input without which the step gives the same, such as the tags, and often the targets."""
    expected = [x.tobytes() for x in run(sampler.draw(_EXAMPLE)).arrays]
    for key in reversed(list(sampler.keys)):
        fewer = replace(sampler, keys=[other for other in sampler.keys if other != key])
        outputs = _attempt(run, fewer.draw(_EXAMPLE)) if fewer.keys else None
        if outputs is not None and [x.tobytes() for x in outputs.arrays] == expected:
            sampler = fewer
    return sampler


def _attempt(run: Run, feed: Feed) -> Outputs | None:
    try:
        return run(feed)
    except Exception:
        return None


def _describe_batch(feed: Feed) -> str:
    lengths = ", ".join(f"{key} {sizes.tolist()}" for key, sizes in feed.lengths.items())
    return f"a random batch of {len(feed)}" + (f" with the lengths {lengths}" if lengths else "")


def _check(flat: FlatStep, run: Run, exported: Callable[[Arrays], Arrays], feed: Feed, tolerance: float) -> float:
    """The largest difference on one batch."""
    original, place = run(feed), f"on {_describe_batch(feed)}"
    try:
        got = exported(flat.name_inputs(feed))
    except Exception as error:
        raise _failed_check(f"It fails {place}: {_summary(error)}") from error
    largest = 0.0
    for name, difference in differences(flat, original, got):
        if not difference <= tolerance:
            amount = f" by {difference:.1e}, with a tolerance of {tolerance:g}," if difference < math.inf else ""
            raise _failed_check(f"Its {name!r} differs from the original's{amount} {place}.")
        largest = max(largest, difference)
    return largest


def _failed_check(finding: str) -> ExportError:
    return ExportError(
        f"The export failed its check, and was not kept. {finding}\nA graph keeps whatever Python decided while it was "
        "traced. Look in forward_step for an `if`, `int()` or `range()` on a size or a value, and for random numbers."
    )


def _refusal(error: Exception, kind: str) -> ExportError:
    advice = f"A graph cannot read values into Python, nor use an op that {kind} lacks."
    reason = str(error) if isinstance(error, SeqloomError) else f"{_summary(error)}\n{advice}"
    return ExportError(f"forward_step cannot be exported to {kind}: {reason}")


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _describe(title: str, ports: Mapping[str, Port]) -> str:
    width = max(map(len, ports))
    rows = (f"  {name:{width}}  {port.dtype:7}  [{', '.join(map(str, port.shape))}]" for name, port in ports.items())
    return "\n".join([title, *rows])
