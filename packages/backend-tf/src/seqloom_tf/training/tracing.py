"""Running a step as a graph that serves every batch, or eagerly where that cannot be done."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import tensorflow as tf

import seqloom as sl
from seqloom.backend import Array
from seqloom.errors import NotTraceableError
from seqloom.training import Feed, Step, StepInfo, Trainer
from seqloom.training.compilation import failure_summary

Form = TypeVar("Form")
"""What stays the same in each call of a trace, such as the names of the losses."""

Body = Callable[[Callable[[], sl.RunCtx], Array], tuple[Form, Any]]
"""Takes a function that runs the step, and a vector of this call's numbers. Gives a form and nested arrays."""

Names = tuple[str, ...]
"""A choice of parameters."""


def trace(function: Callable[..., Any], specs: Sequence[Any], *, xla: bool = False) -> Callable[..., Any]:
    """``function`` as a graph, for nested arguments that fit ``specs``."""
    # AutoGraph would rewrite all of seqloom, and turn a user's `if` on a tensor into something that torch does not do.
    flat = tf.function(
        lambda *arrays: function(*tf.nest.pack_sequence_as(specs, arrays)), autograph=False, jit_compile=xla or None
    )
    graph = flat.get_concrete_function(*tf.nest.flatten(specs))
    return lambda *arguments: graph(*tf.nest.flatten(arguments))


class Graphs:
    """Runs the functions of an update, each traced once for each choice of parameters."""

    def __init__(self) -> None:
        self.traces = True
        """False after an eager step, which may use other parameters each time. Each choice would need a graph."""
        self._graphs: dict[Hashable, Callable[..., Any]] = {}

    def run(self, function: Callable[..., Any], names: Names, *arrays: Any) -> Any:
        """``function(names, *arrays)``, where the arrays may be in lists."""
        if not self.traces:
            return function(names, *arrays)
        if (key := (function, names, *(len(x) for x in arrays if isinstance(x, list)))) not in self._graphs:
            specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), arrays)
            self._graphs[key] = trace(lambda *xs: function(names, *xs), specs)
        return self._graphs[key](*arrays)

    def forget(self) -> None:
        self._graphs.clear()


class StepRunner(Generic[Form]):
    """Runs one kind of step. The first call traces it, with epoch, step and seed as tensors."""

    def __init__(self, trainer: Trainer, step: Step, body: Body[Form]):
        self._trainer, self._step, self._body = trainer, step, body
        self.traces = trainer.options.trace
        self._graph: Callable[..., Any] | None = None
        self._form: Form

    def __call__(self, feed: Feed, info: StepInfo, numbers: Sequence[float] = ()) -> tuple[Form, Any]:
        vector = tf.constant(numbers, tf.float64)
        if not self.traces:
            return self._run_eagerly(feed, info, vector)
        arguments = self._arguments(feed, len(feed), info, vector)
        try:
            self._graph = self._graph or self._trace(*arguments, train_flag=info.train_flag)
            arrays = self._graph(*arguments)
        except NotTraceableError:
            reason = None
        except Exception as error:
            if self._graph is not None and not self._can_be_repeated(error):
                raise
            reason = failure_summary(error)
        else:
            return self._form, arrays
        # If the fault is not one of tracing, this raises it again, with seqloom's own explanation.
        result = self._run_eagerly(feed, info, vector)
        self.traces = False
        if reason is not None:
            logging.getLogger("seqloom").warning(
                f"The step runs eagerly, which is slower, because as a graph it raised {reason}\n"
                "If it has to run eagerly, set trace = False."
            )
        return result

    def _arguments(self, feed: Feed, batch_size: int, info: StepInfo, numbers: Array) -> tuple[Any, Any, Array, Array]:
        put, place = self._trainer.put_input, [batch_size, info.epoch, info.step, info.seed]
        data, lengths = ({key: put(array) for key, array in arrays.items()} for arrays in (feed.data, feed.lengths))
        return data, lengths, tf.constant(place, tf.int64), numbers

    def _can_be_repeated(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.InvalidArgumentError) and self._trainer.group.size == 1

    def _run_eagerly(self, feed: Feed, info: StepInfo, numbers: Array) -> tuple[Form, Any]:
        return self._body(lambda: self._trainer.run_eagerly(self._step, feed, info), numbers)

    def _trace(
        self, data: dict[str, Array], lengths: dict[str, Array], *vectors: Array, train_flag: bool, xla: bool = False
    ) -> Any:
        """A graph for all batches, or with ``xla`` a compiled one for arrays of these shapes."""
        trainer, step = self._trainer, self._step

        def traced(data: dict[str, Array], lengths: dict[str, Array], place: Array, numbers: Array) -> Any:
            batch_size, epoch, global_step, seed = tf.unstack(place)
            epoch, global_step = (sl.convert_to_tensor(x, dims=[]) for x in (tf.cast(epoch, tf.int32), global_step))
            info = StepInfo(epoch=epoch, step=global_step, seed=seed, train_flag=train_flag)
            trainer.seed_step(seed)
            self._form, arrays = self._body(
                lambda: step.run(data, lengths, tf.cast(batch_size, tf.int32), info), numbers
            )
            return arrays

        specs = [
            {key: tf.TensorSpec([dim.dimension for dim in step.inputs[key].dims], x.dtype) for key, x in data.items()},
            {key: tf.TensorSpec([None], x.dtype) for key, x in lengths.items()},
            *(tf.TensorSpec(x.shape, x.dtype) for x in vectors),
        ]
        if xla:
            specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, [data, lengths, *vectors])
        with step.tracing(), sl.set_default_device_ctx(trainer.device):
            return trace(traced, specs, xla=xla)
