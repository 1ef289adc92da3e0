"""Exporting to a SavedModel."""

import keyword
import re
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from seqloom.backend import Array
from seqloom.training import Exporter, ExportError, FlatStep
from seqloom.training.export import Arrays


class SavedModelExporter(Exporter):
    """Writes the step as the default serving signature."""

    format, suffix = "SavedModel", ".savedmodel"

    def write(self, step: FlatStep, example: Arrays, path: Path) -> None:
        for name in step.inputs:
            if keyword.iskeyword(name) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_./-]*", name):
                raise ExportError(f"TensorFlow cannot name an input {name!r}. Give it another key in extern_data.")

        def serve(*arrays: Array) -> dict[str, Array]:
            return step(dict(zip(step.inputs, arrays, strict=True)))

        specs = [
            tf.TensorSpec([None if isinstance(size, str) else size for size in port.shape], port.dtype, name)
            for name, port in step.inputs.items()
        ]
        graph = tf.function(serve, autograph=False).get_concrete_function(*specs)
        root = tf.Module()
        root.weights = list(graph.variables)
        tf.saved_model.save(root, str(path), signatures=graph)

    def load(self, path: Path) -> Callable[[Arrays], Arrays]:
        model = tf.saved_model.load(str(path))

        def run(inputs: Arrays) -> Arrays:
            outputs = model.signatures["serving_default"](**{name: tf.constant(x) for name, x in inputs.items()})
            return {name: x.numpy() for name, x in outputs.items()}

        return run
