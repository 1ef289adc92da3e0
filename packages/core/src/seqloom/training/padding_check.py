"""Finding out whether more padding changes a step, for trainers that round sizes up."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

import seqloom as sl
from seqloom.backend import backend_of
from seqloom.backend.dtypes import HALF_PRECISION
from seqloom.training.scores import Scores
from seqloom.training.statistics import Statistic, keeping
from seqloom.training.step import Feed, Step, StepInfo
from seqloom.training.trainer import Trainer

_SEQUENCES, _MORE_FRAMES = 3, 8

Losses = dict[str, tuple[float, float]]
"""The sum and the normaliser of each."""


class _WithFiller(Feed):
    """Its last row is padding of the batch dim."""

    def __len__(self) -> int:
        return super().__len__() - 1


class PaddingCheck:
    """Tries each step once, eagerly, on a few sequences with and without more padding, and warns if a loss differs.

    Batch norm is on and dropout off. A step that draws random numbers all the same cannot be judged.
    """

    def __init__(self, trainer: Trainer, statistics: Callable[[], Iterable[Statistic]], *, fills_batch: bool):
        self._trainer, self._statistics, self._fills_batch = trainer, statistics, fills_batch
        self._checked: set[Step] = set()
        is_half = trainer.options.default_float_dtype in HALF_PRECISION
        self._tolerance = 2e-2 if is_half else 1e-4 if trainer.device == "cpu" else 2e-3  # A GPU may use TF32.

    def __call__(self, step: Step, feed: Feed, info: StepInfo) -> None:
        if step in self._checked:
            return
        self._checked.add(step)
        try:
            changed = self._changed_losses(step, feed.select(range(min(len(feed), _SEQUENCES))), info)
        except Exception:  # The step itself, which comes next, reports what is wrong with it.
            return
        if changed:
            logging.getLogger("seqloom").warning(
                f"The loss {changed[0]!r} changes with the amount of padding, and compile adds some. So it trains "
                "otherwise than without. Look for use_mask=False, get_dim_value() or raw_tensor in the step."
            )

    def _changed_losses(self, step: Step, feed: Feed, info: StepInfo) -> list[str]:
        backend = self._trainer.backend
        self._trainer.seed_step(info.seed)
        unused = backend.get_random_state()
        # All ranks make all three runs, since a step may communicate.
        exact, again = self._losses(step, feed, info), self._losses(step, feed, info)
        sl.batch_dim.capacity = len(feed) + 1 if self._fills_batch else None
        try:
            padded = self._losses(step, self._with_more_padding(feed), info)
        finally:
            sl.batch_dim.capacity = None
            step.inputs.reset_content()
        if backend.get_random_state() != unused or self._differing(again, exact):
            return []
        return self._differing(padded, exact)

    def _with_more_padding(self, feed: Feed) -> Feed:
        if self._fills_batch:
            feed = feed.select([*range(len(feed)), 0])
        data = dict(feed.data)
        for key in feed.lengths:
            data[key] = np.pad(data[key], [(0, _MORE_FRAMES * (axis == 1)) for axis in range(data[key].ndim)])
        return (_WithFiller if self._fills_batch else Feed)(data, feed.lengths)

    def _losses(self, step: Step, feed: Feed, info: StepInfo) -> Losses:
        backend = self._trainer.backend

        def function(extern_data: sl.TensorDict) -> None:
            with sl.get_run_ctx().train_flag_ctx(True, func=sl.BatchNorm.__call__), backend.mixed_precision(None):
                step.function(extern_data)

        with keeping(backend, self._statistics()):
            ctx = self._trainer.run_eagerly(replace(step, function=function), feed, replace(info, train_flag=False))
            scores = Scores.capture(ctx)
        scores = scores.with_arrays([x if np.isscalar(x) else backend_of(x).to_numpy(x) for x in scores.arrays])
        return {name: (total, count) for name, kind, total, count in scores if kind == "loss"}

    def _differing(self, actual: Losses, expected: Losses) -> list[str]:
        tolerance = self._tolerance
        return [name for name in expected if not np.allclose(actual[name], expected[name], tolerance, tolerance, True)]
