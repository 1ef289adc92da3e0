"""The trainer contract on TensorFlow."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import Array
from seqloom.errors import ConfigError
from seqloom.switches import get_switches
from seqloom.training import (
    Checkpoint,
    Compilation,
    Distribution,
    Feed,
    Outputs,
    ProcessGroup,
    Progress,
    Scores,
    Step,
    StepInfo,
    Trainer,
    TrainerOptions,
    UpdateRule,
    objective,
    refusals,
)
from seqloom.training.padding_check import PaddingCheck
from seqloom.training.statistics import Statistic, keeping, untrained
from seqloom_tf import collective, devices
from seqloom_tf.backend import TensorFlowBackend
from seqloom_tf.export import SavedModelExporter
from seqloom_tf.primitives import as_float64
from seqloom_tf.training.compiling import CompilingRunner
from seqloom_tf.training.group import TensorFlowGroup
from seqloom_tf.training.replicas import replicate
from seqloom_tf.training.tracing import Body, Form, StepRunner
from seqloom_tf.training.updater import Updater

Run = Callable[[], sl.RunCtx]


class TensorFlowTrainer(Trainer):
    """Trains seqloom modules in graphs that serve every batch, and writes ``.safetensors`` files."""

    abilities = frozenset(
        {
            "compile",
            "default_float_dtype",
            "mixed_precision",
            "grad_scaler",
            "gradient_noise",
            "gradient_clip",
            "gradient_clip_norm",
            "gradient_clip_global_norm",
            "gradient_clip_raw_norm",
            "gradient_nan_inf_filter",
            "log_grad_norm",
            "skip_nonfinite",
        }
    )

    backend: TensorFlowBackend
    updater: Updater | None = None

    def __init__(self, backend: TensorFlowBackend, options: TrainerOptions, group: ProcessGroup):
        super().__init__(backend, options, group)
        if options.compile and replace(options.compile, max_compilations=None) != Compilation():
            raise ConfigError("On TensorFlow, compile takes only max_compilations. The rest is for torch.")
        if options.compile and group.size > 1 and group.distribution and group.distribution.joint_batch:
            raise ConfigError(
                'XLA cannot sum the normalisers over the processes. Remove compile, or set distributed["joint_batch"] '
                "to False."
            )
        self._runners: dict[Hashable, StepRunner[Any]] = {}
        self._traced_variables: list[tuple[sl.Parameter, tf.Variable]] = []
        self._compilation = options.compile if options.trace else None
        self._check_padding = PaddingCheck(self, self._statistics, fills_batch=True)

    def choose_device(self, requested: str | None) -> str:
        return devices.seqloom_name(f"/device:{devices.tensorflow_name(requested)}" if requested else "")

    @classmethod
    def join_group(cls, distribution: Distribution) -> ProcessGroup:
        return TensorFlowGroup(distribution)

    @contextmanager
    def _computing(self) -> Iterator[None]:
        """The context of all work on the model."""
        with ExitStack() as stack:
            stack.enter_context(devices.placed_on(self.device))
            if self.options.default_float_dtype:
                stack.enter_context(sl.set_default_float_dtype_ctx(self.options.default_float_dtype))
            if isinstance(self.group, TensorFlowGroup):
                stack.enter_context(self.group.cluster.explaining_errors())
            yield

    # The model

    def build(self, get_model: Callable[[], Any], seed: int) -> None:
        with self._computing():
            super().build(get_model, seed)
            for parameter in self.model.parameters():
                if sl.is_float_dtype(parameter.dtype):
                    parameter.to(dtype=self.options.default_float_dtype)

    def _statistics(self) -> list[Statistic]:
        return untrained(self.weights().values())

    # Steps

    def put_input(self, array: NDArray[Any]) -> Any:
        raw, dtype = self.backend.from_numpy(array), self.options.default_float_dtype
        return tf.cast(raw, dtype) if dtype and raw.dtype.is_floating else raw

    @contextmanager
    def _idling_if_filler(self, feed: Feed) -> Iterator[None]:
        """A filler adds nothing to sums over the processes, or to this rank's running statistics."""
        with ExitStack() as stack:
            if feed.filler:
                stack.enter_context(collective.idling())
                stack.enter_context(keeping(self.backend, [x for x in self._statistics() if x.is_local]))
            yield

    def _runner(self, kind: Hashable, step: Step, feed: Feed, info: StepInfo, body: Body[Form]) -> StepRunner[Form]:
        # Freezing or thawing a parameter gives it a new variable, of which the graphs know nothing.
        if not self._runners or any(p.storage is not variable for p, variable in self._traced_variables):
            self._forget_graphs()
        dtypes = ((key, array.dtype) for key, array in feed.data.items() if array.dtype.kind not in "OSU")
        key = (kind, step, info.train_flag, get_switches(), *dtypes)
        if key not in self._runners:
            body = partial(self._in_precision, body)
            settings = None if step.is_forward else self._compilation
            self._runners[key] = (
                CompilingRunner(self, step, body, settings) if settings else StepRunner(self, step, body)
            )
        return self._runners[key]

    def _forget_graphs(self) -> None:
        self._traced_variables = [(parameter, parameter.storage) for parameter in self.model.parameters()]
        self._runners = {key: runner for key, runner in self._runners.items() if not runner.traces}
        if self.updater is not None:
            self.updater.graphs.forget()

    def _in_precision(self, body: Body[Form], run: Run, numbers: Array) -> tuple[Form, Any]:
        return body(self.backend.mixed_precision(self.options.mixed_precision)(run), numbers)

    def eval_step(self, step: Step, feed: Feed, info: StepInfo) -> Scores:
        with self._computing(), self._idling_if_filler(feed):
            scores, values = self._runner("eval", step, feed, info, lambda run, _: _scores(run()))(feed, info)
        return scores.with_arrays(values.numpy().tolist())

    def forward_step(self, step: Step, feed: Feed, info: StepInfo) -> Outputs:
        def body(run: Run, _: Array) -> tuple[Outputs, list[Array]]:
            outputs = Outputs.capture(run())
            return outputs.with_arrays([]), list(outputs.arrays)

        with self._computing():
            outputs, arrays = self._runner("forward", step, feed, info, body)(feed, info)
        on_host = [x if isinstance(x, np.ndarray) else self.backend.to_numpy(x) for x in arrays]
        return outputs.with_arrays(on_host)

    def exporter(self) -> SavedModelExporter:
        return SavedModelExporter()

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.ResourceExhaustedError)

    def peak_device_memory(self) -> int | None:
        if self.device == "cpu":
            return None
        return int(tf.config.experimental.get_memory_info(devices.tensorflow_name(self.device))["peak"])

    # Training

    def start_training(self, rule: UpdateRule) -> None:
        self.refuse_unsupported(rule)
        with self._computing():
            self._replicas = replicate(dict(self.model.named_parameters()), self.group)
            self.updater = Updater(rule, self._replicas, self.weights(), self.options.grad_scaler)

    @property
    def _updater(self) -> Updater:
        assert self.updater is not None, "start_training comes first"
        return self.updater

    def set_learning_rate(self, rate: float) -> None:
        self._updater.set_learning_rate(rate)

    def train_step(
        self, step: Step, feed: Feed, info: StepInfo, *, counts: Mapping[str, float] | None, update_follows: bool
    ) -> Scores:
        updater, counts = self._updater, counts or {}
        if self._compilation:
            with self._computing():
                self._check_padding(step, feed, info)
        if update_follows:
            updater.begin_last_batch()
        runner = self._runner(("train", *counts), step, feed, info, partial(self._differentiate, tuple(counts)))
        with self._computing(), self._idling_if_filler(feed):
            scores, (values, gradients) = runner(feed, info, [updater.scaler.scale, not feed.filler, *counts.values()])
            updater.graphs.traces = runner.traces
            if not feed.filler:
                updater.add(gradients)
        return scores.with_arrays(values.numpy().tolist())

    def _differentiate(self, counted: tuple[str, ...], run: Run, numbers: Array) -> tuple[Scores, Any]:
        scale, weight, *given = tf.unstack(numbers)
        with tf.GradientTape() as tape:
            ctx = run()
            counts = self._replicas.joint_counts(Scores.capture(ctx).counts(), weight)
            loss = objective(ctx, counts or dict(zip(counted, given, strict=True)) or None)
        variables = {name: p.storage for name, p in self._replicas.parameters.items() if p.is_trained}
        gradients = tape.gradient(loss, variables, tf.cast(scale * weight, loss.dtype))
        if all(gradient is None for gradient in gradients.values()):
            raise refusals.no_gradient(ctx.losses)
        scores, values = _scores(ctx)
        return scores, (values, {name: tf.convert_to_tensor(x) for name, x in gradients.items() if x is not None})

    def update(self, seed: int) -> float | None:
        with self._computing():
            return self._updater.update(seed)

    def end_epoch(self) -> None:
        with self._computing():
            self._updater.end_epoch()

    # Files

    def save_optimizer(self, path: Path, progress: Progress) -> None:
        if self.group.rank == 0:
            self.write_checkpoint(path, Checkpoint(self._updater.export_state(), progress))

    def load_optimizer(self, path: Path) -> None:
        with self._computing():
            self._updater.import_state(path)

    def get_local_state(self) -> dict[str, NDArray[Any]]:
        return self._updater.get_local_state()

    def set_local_state(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        with self._computing():
            self._updater.set_local_state(arrays)


def _scores(ctx: sl.RunCtx) -> tuple[Scores, Array]:
    """A step's scores without their values, and those as one vector, which takes one copy to read."""
    scores = Scores.capture(ctx)
    return scores.with_arrays([]), tf.convert_to_tensor([as_float64(x) for x in scores.arrays], tf.float64)
