"""A trainer's training and evaluation steps as functions of arrays, which can be compiled."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch

import seqloom as sl
from seqloom.errors import ConfigError, NotTraceableError
from seqloom.switches import get_switches
from seqloom.training import Feed, Scores, Step, StepInfo
from seqloom.training.compilation import Compilation, with_rounded_widths
from seqloom_torch.training.compiling.arguments import Arguments
from seqloom_torch.training.compiling.backend import tracing
from seqloom_torch.training.compiling.opaque import opaque
from seqloom_torch.training.compiling.runner import Runner
from seqloom_torch.training.compiling.tracer import Inputs, Trace, Tracer

if TYPE_CHECKING:
    from seqloom_torch.training.trainer import TorchTrainer

WIDTHS_PER_DOUBLING = 4

Body = Callable[[sl.RunCtx, Sequence[torch.Tensor], Sequence[torch.Tensor]], list[torch.Tensor | None]]
"""From a step's context, the call's numbers and the model's arrays to the results besides the scores."""


class _Differentiated(torch.autograd.Function):
    """Hands gradients that are computed already to autograd, so that hooks and DDP see an ordinary backward pass.

    They include the loss scale, so the incoming gradient does not count.
    """

    @staticmethod
    def forward(ctx: Any, loss: torch.Tensor, gradients: list[torch.Tensor], *_: torch.Tensor) -> torch.Tensor:
        ctx.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> Any:
        gradients, ctx.gradients = ctx.gradients, None  # Autograd copies a gradient that someone else still holds.
        return None, None, *gradients


@contextmanager
def _swapped(module: torch.nn.Module, originals: Sequence[torch.Tensor], others: Sequence[Any]) -> Iterator[None]:
    """``torch.func.functional_call`` would not put back the arrays of a module that has two names."""
    replacements = dict(zip(map(id, originals), others, strict=True))
    tables: list[Any] = [table for part in module.modules() for table in (part._parameters, part._buffers)]
    slots = [(table, name, x) for table in tables for name, x in table.items() if x is not None]
    try:
        for table, name, x in slots:
            table[name] = replacements[id(x)]
        yield
        if any(table[name] is not replacements[id(x)] for table, name, x in slots):
            raise NotTraceableError("it replaces an array of the model, where it could assign to it")
    finally:
        for table, name, x in slots:
            table[name] = x


class CompiledSteps:
    """Its methods give None for a batch that has to run eagerly."""

    def __init__(self, trainer: "TorchTrainer", settings: Compilation) -> None:
        if settings.backend not in (known := torch.compiler.list_backends(exclude_tags=())):
            raise ConfigError(f'compile["backend"] must be one of {", ".join(known)}, not {settings.backend!r}.')
        self._trainer, self._settings, self._device = trainer, settings, torch.device(trainer.device)
        self._runners: dict[Hashable, Runner[Scores]] = {}
        self._forms: dict[Hashable, int] = {}
        self.rounds_sizes = settings.cuda_graphs

    @property
    def compilations(self) -> int:
        """How often the compiler has run."""
        return sum(runner.compilations for runner in self._runners.values())

    def start_pass(self) -> None:
        """Look at the model again before the next step, since a hook may change it."""
        vars(self).pop("_model", None)

    @cached_property
    def _model(self) -> tuple[list[torch.Tensor], int]:
        """The model's arrays, and a number for all that a trace assumes about them."""
        module = self._trainer.module
        arrays = dict(chain(module.named_parameters(), module.named_buffers()))
        for array in arrays.values():
            torch._dynamo.mark_static_address(array, guard=False)  # A CUDA graph then uses it in place.
        form = (
            *((name, x.shape, x.dtype, x.requires_grad) for name, x in arrays.items()),
            *(part.training for part in module.modules()),
        )
        return list(arrays.values()), self._forms.setdefault(form, len(self._forms))

    def evaluate(self, step: Step, feed: Feed, info: StepInfo) -> Scores | None:
        result = self._run("evaluation", (), step, feed, info, [], lambda *_: [])
        return result and result[0]

    def differentiate(
        self, step: Step, feed: Feed, info: StepInfo, counts: Mapping[str, float] | None, scale: torch.Tensor
    ) -> tuple[Scores, torch.Tensor] | None:
        """The scores, and an objective whose backward pass adds ``scale`` times the step's gradients."""
        trainer, names = self._trainer, tuple(counts or ())

        def body(ctx: sl.RunCtx, numbers: Sequence[torch.Tensor], arrays: Sequence[torch.Tensor]) -> list[Any]:
            divisors = self._joint_counts(ctx) if trainer.joins_counts else dict(zip(names, numbers[1:], strict=True))
            loss = trainer.objective(ctx, divisors or None)
            trained = [x for x in arrays if x.requires_grad]
            found = iter(torch.autograd.grad(loss, trained, numbers[0].to(loss.dtype), allow_unused=True))
            # If no loss is normalised, the compiler would drop the exchange, for which an eager rank is waiting.
            exchanged = self._vector(list(divisors.values())) if trainer.joins_counts else None
            return [loss.detach(), exchanged, *(next(found) if x.requires_grad else None for x in arrays)]

        numbers = [scale, *(scale.new_full((), n, dtype=torch.float64) for n in (counts or {}).values())]
        if (result := self._run("training", names, step, feed, info, numbers, body)) is None:
            return None
        scores, (loss, _, *gradients) = result
        used = [x for x, gradient in zip(self._model[0], gradients, strict=True) if gradient is not None]
        gradients = [gradient for gradient in gradients if gradient is not None]
        if self._settings.cuda_graphs:  # The next replay overwrites its results.
            gradients = list(torch._foreach_mul(gradients, 1))
        return scores, _Differentiated.apply(loss, gradients, *used)

    def _vector(self, scalars: Sequence[Any]) -> torch.Tensor:
        backend, device = self._trainer.backend, self._trainer.device
        arrays = (x.detach() if torch.is_tensor(x) else backend.full((), x, "float64", device) for x in scalars)
        return torch.stack([backend.to_device(x, device).double() for x in arrays])

    def _joint_counts(self, ctx: sl.RunCtx) -> dict[str, torch.Tensor]:
        own, joint_counts = Scores.capture(ctx).counts(), self._trainer.joint_counts
        names, vector = list(own), self._vector(list(own.values()))

        def exchange(values: torch.Tensor) -> list[torch.Tensor]:
            joint = joint_counts(dict(zip(names, values.tolist(), strict=True)))
            return [values.new_tensor([joint[name] for name in names])]

        return dict(zip(names, opaque(exchange, [vector], [vector])[0].unbind(), strict=True))

    def _run(
        self, name: str, kind: Hashable, step: Step, feed: Feed, info: StepInfo, numbers: list[torch.Tensor], body: Body
    ) -> tuple[Scores, list[Any]] | None:
        trainer, (arrays, model_form) = self._trainer, self._model
        if self.rounds_sizes:
            feed = with_rounded_widths(feed, WIDTHS_PER_DOUBLING)
            torch.compiler.cudagraph_mark_step_begin()
        # Strings are left out, since a trace would keep the first batch's.
        data = {key: trainer.put_input(x) for key, x in feed.data.items() if x.dtype.kind not in "OSU"}
        lengths = {key: trainer.backend.from_numpy(sizes) for key, sizes in feed.lengths.items()}
        counters = [*(torch.tensor(n, dtype=torch.int32) for n in (len(feed), info.epoch)), torch.tensor(info.step)]
        arguments = Arguments(step.inputs, counters, lengths, data, numbers, arrays)
        dtypes = ((key, x.dtype) for key, x in data.items())
        key = (name, kind, step, info.train_flag, model_form, get_switches(), *dtypes)
        if key not in self._runners:
            self._runners[key] = Runner(name, self._settings, self._device)
        trainer.seed_step(info.seed)
        if (result := self._runners[key](arguments.flat(), lambda: self._trace(step, info, body, arguments))) is None:
            return None
        scores, (values, *others) = result
        return scores.with_arrays(values.tolist()), others

    def _trace(self, step: Step, info: StepInfo, body: Body, real: Arguments) -> tuple[Trace, Scores]:
        trainer, tracer = self._trainer, Tracer(real.flat(), self._device)
        forms: list[Scores] = []

        def traced(inputs: Inputs) -> list[Any]:
            given = real.holding(inputs)
            batch_size, *place = given.counters
            epoch, global_step = (sl.convert_to_tensor(x, dims=[]) for x in place)
            with _swapped(trainer.module, real.arrays, given.arrays):
                with trainer.in_precision(), sl.set_default_device_ctx(trainer.device):
                    ctx = step.run(given.data, given.lengths, batch_size, replace(info, epoch=epoch, step=global_step))
                scores = Scores.capture(ctx)
                forms.append(scores.with_arrays([]))
                return [self._vector(scores.arrays), *body(ctx, given.numbers, given.arrays)]

        with step.tracing(), tracing(trainer.backend, tracer, self.rounds_sizes):
            trace = tracer.trace(traced, real.axes())
        if any(getattr(x, "requires_grad", False) for x in trace.parts.device.state_dict(keep_vars=True).values()):
            raise NotTraceableError("it uses a trainable array that is no parameter of the model")
        return trace, forms[0]
