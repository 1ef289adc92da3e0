"""One call of a config's step function: the batch that goes in, and how it becomes ``extern_data``."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import backend_of

TAG_KEY = "seq_tag"


@dataclass(frozen=True)
class Feed:
    """A batch on the host, checked against the step's inputs."""

    data: Mapping[str, NDArray[Any]]
    """A zero-padded array for each input, batch axis first. ``seq_tag``, and maybe others, hold strings."""
    lengths: Mapping[str, NDArray[np.int32]]
    """The lengths of each input whose axis 1 is dynamic."""
    filler: bool = False
    """This rank has run out of data and computes only to keep the others company: the batch must have no weight."""

    @property
    def tags(self) -> NDArray[Any]:
        """The names of the sequences."""
        return self.data[TAG_KEY]

    def __len__(self) -> int:
        return len(next(iter(self.data.values())))

    def select(self, rows: Sequence[int]) -> "Feed":
        """The batch of these sequences, with no more padding than they need."""
        index = np.asarray(rows)
        lengths = {key: sizes[index] for key, sizes in self.lengths.items()}
        data = {
            key: array[index, : lengths[key].max()] if key in lengths else array[index]
            for key, array in self.data.items()
        }
        return Feed(data, lengths, self.filler)


@dataclass(frozen=True, kw_only=True)
class StepInfo:
    """Where in the run a step is. A trainer that traces passes epoch and step in as scalar tensors."""

    epoch: Any
    """As in ``RunCtx``."""
    step: Any
    """As in ``RunCtx``."""
    seed: Any
    """Below 2**32. The step's random numbers must depend on nothing else, so that no generator has to be saved."""
    train_flag: bool = False
    """Whether dropout and the like are active."""


@dataclass(frozen=True, eq=False)
class Step:
    """A step function with its templates. The engine keeps using one object, so it can be the key of a trace."""

    function: Callable[[sl.TensorDict], object]
    """Takes ``extern_data`` and marks losses or outputs. The model is bound already."""
    inputs: sl.TensorDict
    """The templates of ``extern_data``."""
    is_forward: bool = False
    """Whether it marks outputs, and not losses."""
    expected_outputs: sl.TensorDict | None = None
    """The templates of ``model_outputs``."""

    def run(self, data: Mapping[str, Any], lengths: Mapping[str, Any], batch_size: Any, info: StepInfo) -> sl.RunCtx:
        """Call the function on raw arrays, real or symbolic, and return the run context that it filled.

        The arguments are those of a :class:`Feed`, converted by the trainer. ``batch_size`` is an int32 scalar.
        """
        if self.expected_outputs is not None:
            self.expected_outputs.reset_content()
        extern_data = fill_inputs(self.inputs, data, lengths, batch_size)
        if self.is_forward:
            sl.init_forward_step_run_ctx(expected_outputs=self.expected_outputs, step=info.step, epoch=info.epoch)
        else:
            sl.init_train_step_run_ctx(train_flag=info.train_flag, step=info.step, epoch=info.epoch)
        self.function(extern_data)
        return sl.get_run_ctx()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """The context of a :meth:`run` on symbolic arrays. None of them stays where a hook or a callback finds it."""
        try:
            # Under the old switch, `if ctx.epoch > 3` would be traced as true, and not refused.
            with sl.switches_ctx(strict_tensor_bool=True):
                yield
        finally:
            self.inputs.reset_content()
            sl.init_forward_step_run_ctx()


def fill_inputs(
    templates: sl.TensorDict, data: Mapping[str, Any], lengths: Mapping[str, Any], batch_size: Any
) -> sl.TensorDict:
    """Give the templates' dims this batch's sizes, and wrap its raw arrays."""
    templates.reset_content()
    sl.batch_dim.dyn_size_ext = sl.Tensor("batch", [], "int32", raw_tensor=batch_size)
    for key, sizes in lengths.items():
        templates[key].dims[1].dyn_size_ext = sl.Tensor(f"{key}_lengths", [sl.batch_dim], "int32", raw_tensor=sizes)
    return sl.TensorDict({key: _filled(templates[key], raw) for key, raw in data.items()})


def _filled(template: sl.Tensor, raw: Any) -> sl.Tensor:
    """A tensor like ``template``, except that the dtype follows the data."""
    tensor = template.copy_template(dtype=backend_of(raw).dtype(raw))
    tensor.raw_tensor = raw
    return tensor
