"""Going on when a batch does not fit into the device's memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from seqloom.training import Feed, Scores, Step, StepInfo, Trainer
from seqloom_engine.log import log

T = TypeVar("T")


def in_parts(
    trainer: Trainer, run: Callable[[Feed, StepInfo], T], feed: Feed, info: StepInfo
) -> Iterator[tuple[Feed, T]]:
    """``run`` on the whole batch or, if memory runs out, on its halves, and theirs. Gives each part with its result."""
    if (result := _attempt(trainer, lambda: run(feed, info), feed)) is not None:
        yield feed, result
        return
    for half, half_info in _halves(feed, info):
        yield from in_parts(trainer, run, half, half_info)


def train_in_parts(trainer: Trainer, step: Step, feed: Feed, info: StepInfo, *, update_follows: bool) -> list[Scores]:
    """Add the gradient of the whole batch, in as many parts as it takes."""

    def train(part: Feed, part_info: StepInfo, counts: dict[str, float] | None) -> Scores:
        return trainer.train_step(step, part, part_info, counts=counts, update_follows=update_follows)

    def over_halves(run: Callable[[Feed, StepInfo], Scores]) -> list[Scores]:
        return [scores for half in _halves(feed, info) for _, scores in in_parts(trainer, run, *half)]

    if (whole := _attempt(trainer, lambda: train(feed, info, None), feed)) is not None:
        return [whole]
    # A normalised loss is divided by the count of the whole batch, which only a pass without gradients can tell.
    counts: Counter[str] = Counter()
    for scores in over_halves(lambda part, part_info: trainer.eval_step(step, part, part_info)):
        counts.update({name: count for name, _, _, count in scores})
    return over_halves(lambda part, part_info: train(part, part_info, dict(counts)))


def _attempt(trainer: Trainer, run: Callable[[], T], feed: Feed) -> T | None:
    """The result, or None if the batch has to be split. The failed step's memory is free only once this returns."""
    try:
        return run()
    except Exception as error:
        if not trainer.is_out_of_memory(error):
            raise
        if len(feed) == 1:
            error.add_note(f"Sequence {str(feed.tags[0])!r} does not fit even alone. Set max_seq_length or chunking.")
            raise
        if trainer.group.size > 1:
            error.add_note("The other ranks are waiting, so the batch cannot be split. Lower batch_size.")
            raise
    log.warning(f"Out of memory with {len(feed)} sequences, so the batch is split. If this recurs, lower batch_size.")
    return None


def _halves(feed: Feed, info: StepInfo) -> list[tuple[Feed, StepInfo]]:
    middle = len(feed) // 2
    return [
        (feed.select(range(middle)), info),
        (feed.select(range(middle, len(feed))), replace(info, seed=(info.seed + middle) % 2**32)),
    ]
