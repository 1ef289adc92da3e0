"""Exporting: a forward step as a function of named arrays, and what a backend adds to store that as a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import Array, backend_of
from seqloom.errors import SeqloomError
from seqloom.training.outputs import Outputs
from seqloom.training.step import Feed, Step, StepInfo

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
"""NumPy arrays by the names of their ports."""


class ExportError(SeqloomError):
    """A step cannot be exported, or its export gives other results than it does."""


@dataclass(frozen=True)
class Port:
    """An input or output of a graph."""

    dtype: str
    """NumPy's name for it."""
    shape: tuple[int | str, ...]
    """A dynamic axis has a name, which it shares with those of the same dim."""


class FlatStep:
    """A forward step whose inputs, outputs and lengths are arrays with names.

    It takes the keys that ``feed`` has, none of which holds strings. ``outputs`` is what the step gave for it.
    """

    inputs: dict[str, Port]
    """The arrays that a call takes."""
    outputs: dict[str, Port]
    """The arrays that it gives."""

    def __init__(self, step: Step, info: StepInfo, feed: Feed, outputs: Outputs):
        self._step, self._info = step, info
        self._axis_names: dict[sl.Dim, str] = {sl.batch_dim: "batch"}
        self.inputs, self.outputs = {}, {}
        self._keys, self._lengths_names = list(feed.data), {}
        first_keys: dict[sl.Dim, str] = {}
        for key, array in feed.data.items():
            dims = step.inputs[key].dims
            self._add(self.inputs, key, array, dims)
            if key in feed.lengths:
                self._lengths_names[key] = name = f"{first_keys.setdefault(dims[1], key)}_lengths"
                if first_keys[dims[1]] == key:
                    self._add(self.inputs, name, feed.lengths[key], dims[:1])
        for name, (dims, array) in self._named(outputs).items():
            self._add(self.outputs, name, array, dims)

    def __call__(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Run the step on a tracer's arrays. Nothing symbolic stays in its dims."""
        data, lengths = {key: arrays[key] for key in self._keys}, self._lengths_names
        backend = backend_of(first := data[self._keys[0]])
        batch_size = backend.full((), backend.shape(first)[0], "int32", "cpu")
        with self._step.tracing(), sl.switches_ctx(packing=False):
            ctx = self._step.run(data, {key: arrays[name] for key, name in lengths.items()}, batch_size, self._info)
            return self.name_outputs(Outputs.capture(ctx))

    def name_inputs(self, feed: Feed) -> dict[str, NDArray[Any]]:
        """A batch as the arguments of a call."""
        arrays = {**feed.data, **{name: feed.lengths[key] for key, name in self._lengths_names.items()}}
        return {name: arrays[name] for name in self.inputs}

    def name_outputs(self, outputs: Outputs) -> dict[str, Array]:
        """What the step gave without an export, under the names that a call gives them."""
        return {name: array for name, (_, array) in self._named(outputs).items()}

    def output_names(self, key: str, template: sl.Tensor) -> tuple[str, dict[sl.Dim, str]]:
        """The name of an output, and that of the lengths of each of its dynamic dims."""
        name = f"{key}_out" if key in self.inputs else key
        dynamic = [dim for dim in template.dims if dim.is_dynamic() and dim != sl.batch_dim]
        return name, {dim: f"{name}_lengths{number if number > 1 else ''}" for number, dim in enumerate(dynamic, 1)}

    def _named(self, outputs: Outputs) -> dict[str, tuple[tuple[sl.Dim, ...], Array]]:
        sizes = dict(zip(outputs.size_dims, outputs.arrays[len(outputs.templates) :], strict=True))
        named: dict[str, tuple[tuple[sl.Dim, ...], Array]] = {}
        for (key, template), array in zip(outputs.templates.items(), outputs.arrays, strict=False):
            name, lengths_names = self.output_names(key, template)
            entries = {own: (tuple(outputs.size_dims[dim]), sizes[dim]) for dim, own in lengths_names.items()}
            for own, entry in {name: (template.dims, array), **entries}.items():
                if own in named:
                    raise _taken(own)
                named[own] = entry
        return named

    def _add(self, ports: dict[str, Port], name: str, array: NDArray[Any], dims: tuple[sl.Dim, ...]) -> None:
        if name in self.inputs:
            raise _taken(name)
        if array.dtype.kind in "OSU":
            raise ExportError(f"forward_step needs or gives strings as {name!r}, but an export has only numbers.")
        shape = [
            self._axis_names.setdefault(dim, f"{name}_axis{axis}") if dim.is_dynamic() else dim.width
            for axis, dim in enumerate(dims)
        ]
        ports[name] = Port(array.dtype.name, tuple(shape))


def _taken(name: str) -> ExportError:
    return ExportError(f"The export would have two arrays named {name!r}. Give that input or output another key.")


class Exporter(ABC):
    """Stores steps in a framework's format for deployment. The engine checks each export before it keeps it."""

    format: ClassVar[str]
    """The format's name, for messages."""
    suffix: ClassVar[str]
    """The ending of the file's or folder's name."""

    @abstractmethod
    def write(self, step: FlatStep, example: Arrays, path: Path) -> None:
        """Trace ``step``, with the axes that its ports name left dynamic, and write it to a file or a folder.

        ``path`` lies in a new folder, and further files beside it are kept too.
        """

    @abstractmethod
    def load(self, path: Path) -> Callable[[Arrays], Arrays]:
        """Open an export as its users would, as a function from inputs to outputs by name."""
