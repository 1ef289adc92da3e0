"""``compile = True`` on TensorFlow. XLA compiles for fixed shapes, so a batch is filled up to one of a few."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import seqloom as sl
from seqloom.training import Compilation, Feed, Step, StepInfo, Trainer
from seqloom.training.compilation import failure_summary, round_up, with_rounded_widths
from seqloom_tf.training.tracing import Body, Form, StepRunner

MAX_COMPILATIONS = 32
SIZES_PER_DOUBLING = 2

_log = logging.getLogger("seqloom")


class CompilingRunner(StepRunner[Form]):
    """Batches that XLA does not get run in the ordinary graph."""

    def __init__(self, trainer: Trainer, step: Step, body: Body[Form], settings: Compilation):
        super().__init__(trainer, step, body)
        self._limit, self._has_warned = settings.max_compilations or MAX_COMPILATIONS, False
        self.compiled: dict[tuple[tuple[int, ...], ...], Callable[..., Any]] = {}
        """By the shapes of the inputs."""

    def __call__(self, feed: Feed, info: StepInfo, numbers: Sequence[float] = ()) -> tuple[Form, Any]:
        count = round_up(len(feed), SIZES_PER_DOUBLING, multiple=1)
        filled = _with_filler(with_rounded_widths(feed, SIZES_PER_DOUBLING), count)
        shapes = tuple(array.shape for array in filled.data.values())
        if shapes not in self.compiled and len(self.compiled) >= self._limit:
            self._warn(f'they fit none of the {self._limit} compilations that compile["max_compilations"] allows')
            return super().__call__(feed, info, numbers)
        arguments = self._arguments(filled, len(feed), info, tf.constant(numbers, tf.float64))
        if shapes in self.compiled:
            return self._form, self.compiled[shapes](*arguments)
        began = time.perf_counter()
        try:
            sl.batch_dim.capacity = count  # The sequences beyond the batch's size are then padding like any other.
            graph = self._trace(*arguments, train_flag=info.train_flag, xla=True)
            arrays = graph(*arguments)
        except Exception as error:  # If the fault is not one of XLA, the ordinary graph meets it again.
            if self._trainer.is_out_of_memory(error):
                raise
            self._limit = 0
            self._warn(f"compiling the step raised {failure_summary(error)}")
        else:
            self.compiled[shapes] = graph
            _log.info(f"Compiled a step for the shapes {shapes} in {time.perf_counter() - began:.1f} s.")
            return self._form, arrays
        finally:
            sl.batch_dim.capacity = None
        return super().__call__(feed, info, numbers)

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            _log.warning(f"Batches run without XLA, because {reason}")
        self._has_warned = True


def _with_filler(feed: Feed, count: int) -> Feed:
    """``count`` sequences, without the strings, which XLA lacks. The filler repeats real ones, so that it is finite."""
    rows = np.arange(count) % len(feed)
    data = {key: array[rows] for key, array in feed.data.items() if array.dtype.kind not in "OSU"}
    return Feed(data, {key: sizes[rows] for key, sizes in feed.lengths.items() if key in data})
