"""Finding the compiled graph that serves a batch, and making one if there is none."""

import logging
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch._dynamo.exc import TorchDynamoException
from torch._dynamo.utils import counters

from seqloom.training.compilation import Compilation, failure_summary
from seqloom_torch.training.compiling.tracer import Inputs, Trace

Form = TypeVar("Form")
"""What stays the same in each call of a trace, such as the names of the losses."""

MAX_COMPILATIONS = 4
PATIENCE = 10
"""So many batches must have fitted no graph before another is compiled. A rare one is not worth it."""

_log = logging.getLogger("seqloom")


def _graphs_so_far() -> int:
    return int(counters["stats"]["unique_graphs"])


class _Graph(Generic[Form]):
    """A trace with its compiled part. torch.compile may make further assumptions, and so compile it several times."""

    def __init__(self, trace: Trace, form: Form, settings: Compilation, device: torch.device) -> None:
        self._trace, self.form, self.compilations = trace, form, 0
        options: dict[str, Any] = {
            "fallback_random": device.type == "cpu",  # It is faster there, and draws what an eager step draws.
            "triton.cudagraphs": settings.cuda_graphs and device.type == "cuda",
        }
        self._compiled = torch.compile(
            trace.parts.device.forward,
            backend=settings.backend,
            options=options if settings.backend == "inductor" else None,
        )

    def arguments(self, inputs: Inputs) -> list[torch.Tensor] | None:
        """Those of the compiled part, or None if the trace does not hold for this batch."""
        try:
            sizes, arrays = self._trace.parts.host.forward(*inputs.sizes, *inputs.on_host)
        except (RuntimeError, IndexError, ZeroDivisionError):  # The host's part rests on the same assumptions.
            return None
        return [*arrays, *inputs.others] if self._trace.holds_for(sizes) else None

    @torch.no_grad()
    def __call__(self, arguments: list[torch.Tensor], spare_compilations: int) -> Any:
        for argument, axes in zip(arguments, self._trace.parts.varying, strict=True):
            for axis in axes:
                torch._dynamo.maybe_mark_dynamic(argument, axis)
        before = _graphs_so_far()
        # Past its limit, torch.compile runs the graph call by call.
        with torch._dynamo.config.patch(recompile_limit=self.compilations + spare_compilations):
            results = self._compiled(*arguments)
        self.compilations += _graphs_so_far() - before
        return results


class Runner(Generic[Form]):
    """Runs one kind of step. A call gives None if the batch has to run eagerly."""

    def __init__(self, name: str, settings: Compilation, device: torch.device) -> None:
        self._name, self._settings, self._device = name, settings, device
        self._limit = settings.max_compilations or MAX_COMPILATIONS
        self._graphs: list[_Graph[Form]] = []
        self._misses, self._has_failed = 0, False

    @property
    def compilations(self) -> int:
        return sum(graph.compilations for graph in self._graphs)

    def __call__(self, inputs: Inputs, trace: Callable[[], tuple[Trace, Form]]) -> tuple[Form, Any] | None:
        began = time.perf_counter()
        for graph in self._graphs:
            if (arguments := graph.arguments(inputs)) is not None:
                return self._run(graph, arguments, began)
        if not self._wants_another_graph():
            return None
        try:
            graph = _Graph(*trace(), self._settings, self._device)
        except Exception as error:  # If the fault is not one of tracing, the eager step raises it again.
            self._give_up(error)
            return None
        self._graphs.append(graph)
        arguments = graph.arguments(inputs)
        assert arguments is not None, "a trace holds for the batch that it was made for"
        return self._run(graph, arguments, began)

    def _wants_another_graph(self) -> bool:
        self._misses += 1
        if self._has_failed or (self._graphs and self._misses < PATIENCE):
            return False
        if max(self.compilations, len(self._graphs)) < self._limit:
            self._misses = 0
            return True
        if self._misses == PATIENCE:
            _log.warning(
                f"Some batches fit none of the {self._limit} compilations of the {self._name} step, and run eagerly. "
                'compile["max_compilations"] allows more.'
            )
        return False

    def _run(self, graph: _Graph[Form], arguments: list[torch.Tensor], began: float) -> tuple[Form, Any] | None:
        before = self.compilations
        try:
            results = graph(arguments, self._limit - before)
        except TorchDynamoException as error:
            self._graphs.remove(graph)
            self._give_up(error)
            return None
        if self.compilations > before:
            _log.info(f"Compiled the {self._name} step in {time.perf_counter() - began:.1f} s.")
        return graph.form, results

    def _give_up(self, error: Exception) -> None:
        self._has_failed = True
        _log.warning(f"The {self._name} step runs eagerly, because compiling it raised {failure_summary(error)}")
