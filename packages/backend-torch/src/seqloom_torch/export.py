"""Exporting to ONNX."""

import importlib
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import torch

from seqloom.libraries import require
from seqloom.training import Exporter, ExportError, FlatStep
from seqloom.training.export import Arrays

OPSET = 18
_FATAL = 4


class _Graph(torch.nn.Module):
    """The step as torch wants it: the owner of the parameters, with arrays by position."""

    def __init__(self, module: torch.nn.Module, step: FlatStep):
        super().__init__()
        self.model, self._step = module, step

    def forward(self, *arrays: torch.Tensor) -> list[torch.Tensor]:
        if torch.compiler.is_dynamo_compiling():
            raise ExportError("After a failure torch tries once more, from the bytecode. That is slow and no better.")
        outputs = self._step(dict(zip(self._step.inputs, arrays, strict=True)))
        return [outputs[name].clone() for name in self._step.outputs]  # One array cannot have two names.


class OnnxExporter(Exporter):
    """Writes with ``torch.onnx.export``, and runs the result in onnxruntime."""

    format, suffix = "ONNX", ".onnx"

    def __init__(self, module: torch.nn.Module):
        require("ONNX", "onnx", "onnxscript", "onnxruntime")
        self._module = module

    def write(self, step: FlatStep, example: Arrays, path: Path) -> None:
        dynamic = [
            {axis: size for axis, size in enumerate(port.shape) if isinstance(size, str)}
            for port in step.inputs.values()
        ]
        try:
            with torch.no_grad(), _quiet():
                program = torch.onnx.export(
                    _Graph(self._module, step).eval(),
                    tuple(torch.from_numpy(example[name]) for name in step.inputs),
                    input_names=list(step.inputs),
                    output_names=list(step.outputs),
                    dynamic_shapes=(tuple(dynamic),),
                    opset_version=OPSET,
                    dynamo=True,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:  # Its own message is advice on how to report a fault of torch.
            raise error.__cause__ or error from None
        assert program is not None and program.exported_program is not None
        _warn_of_limits(program.exported_program, step)
        # Each node carries a stack trace, with paths of the user's files.
        importlib.import_module("onnx_ir.passes.common").ClearMetadataAndDocStringPass()(program.model)
        program.save(path)

    def load(self, path: Path) -> Callable[[Arrays], Arrays]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL  # Errors are raised as well.
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _warn_of_limits(program: torch.export.ExportedProgram, step: FlatStep) -> None:
    """The check cannot notice an `if` that only a larger batch than its own would take, but the tracer has."""
    traced = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
    limits = {str(symbol): bounds.upper for symbol, bounds in program.range_constraints.items()}
    for name, port in zip(program.graph_signature.user_inputs, step.inputs.values(), strict=True):
        for axis, size in zip(port.shape, traced[str(name)].shape, strict=True):
            if (limit := limits.get(str(size))) is not None and limit.is_Integer:
                logging.getLogger("seqloom").warning(f"The export holds only while {axis} is at most {limit}.")


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's remarks on its own workings. What counts is whether the result passes its check."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):  # A failure prints the graph.
            yield
    finally:
        logging.disable(before)
