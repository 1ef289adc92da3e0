"""The trainer: what a backend adds so that the engine can train on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import Backend
from seqloom.errors import BackendError, ConfigError
from seqloom.training.checkpoint import Checkpoint, Progress, read_safetensors, write_safetensors
from seqloom.training.compilation import Compilation
from seqloom.training.export import Exporter
from seqloom.training.group import Distribution, ProcessGroup
from seqloom.training.optimizer import UpdateRule
from seqloom.training.outputs import Outputs
from seqloom.training.scores import Scores
from seqloom.training.step import Feed, Step, StepInfo
from seqloom.training.weights import Weight, module_weights

_REQUIRED = {"device", "trace", "optimizer"}
"""The settings that every trainer honours."""


@dataclass(frozen=True, kw_only=True)
class TrainerOptions:
    """How to compute. The fields have the names of the config's options."""

    device: str | None = None
    """One of "cpu", "cuda" and "cuda:N", or None for a GPU if there is one."""
    trace: bool = True
    """False forbids tracing a step, because it has effects in Python."""
    compile: Compilation | None = None
    """Hand the training and evaluation steps to the framework's compiler, unless ``trace`` is false."""
    overlap_transfers: bool = False
    """Copy a batch to the GPU while that still works on the last one."""
    default_float_dtype: str | None = None
    """The dtype of the parameters and of float inputs."""
    mixed_precision: str | None = None
    """Compute in this dtype, "bfloat16" or "float16", where that is safe, and keep the parameters as they are."""
    grad_scaler: Mapping[str, Any] | None = None
    """Dynamic loss scaling, with any of init_scale, growth_factor, backoff_factor and growth_interval."""


class Trainer(ABC):
    """Runs steps on one backend. The methods that are not abstract work, eagerly, on any backend.

    The engine calls, in this order::

        group = TrainerClass.join_group(distribution)            # only with several processes
        trainer = TrainerClass(backend, options, group)
        trainer.build(get_model, seed)
        trainer.set_weights(...)                                 # from a checkpoint, if there is one
        trainer.start_training(rule)
        trainer.load_optimizer(...); trainer.set_local_state(...)  # when it resumes
        for each epoch:
            for each batch:
                trainer.set_learning_rate(...); trainer.train_step(...)
                trainer.update(...)                              # after every batch, or every few
            trainer.end_epoch()
            trainer.save_weights(...); trainer.save_optimizer(...)
            trainer.eval_step(...)                               # for each batch of each evaluation set

    In a group, all ranks make the same calls in the same order, so any of them may communicate.

    Later releases add methods with defaults, so give a subclass's own helpers a leading underscore. They pass new
    settings as fields of the options and the rule, and refuse those for a trainer that lacks the ability.
    """

    abilities: ClassVar[frozenset[str]] = frozenset()
    """The optional fields of :class:`TrainerOptions` and :class:`UpdateRule` that it honours. Others are refused."""
    suffix: ClassVar[str] = ".safetensors"
    """The ending of the files that it writes."""

    model: Any
    """As ``get_model`` returned it."""
    backend: Backend
    """The backend that it computes on."""
    options: TrainerOptions
    """How to compute."""
    group: ProcessGroup
    """The processes of the run."""
    device: str
    """The result of :meth:`choose_device`."""
    frozen: set[str]
    """The names that :meth:`freeze` was given."""

    def __init__(self, backend: Backend, options: TrainerOptions, group: ProcessGroup):
        self.backend, self.options, self.group = backend, options, group
        self.refuse_unsupported(options)
        self.device = self.choose_device(options.device)
        self.frozen = set()

    def refuse_unsupported(self, settings: TrainerOptions | UpdateRule) -> None:
        """Raise if ``settings`` asks for something that is not among the :attr:`abilities`."""
        honoured = self.abilities | _REQUIRED
        for option in fields(settings):
            if option.name not in honoured and getattr(settings, option.name) != option.default:
                raise BackendError(
                    f"The backend {self.backend.name!r} does not support {option.name}. "
                    "Remove that option, or choose another backend."
                )

    def choose_device(self, requested: str | None) -> str:
        """The backend's name of the device to compute on."""
        if requested not in (None, "cpu"):
            raise BackendError(
                f'The backend {self.backend.name!r} cannot compute on {requested!r}. Set device = "cpu".'
            )
        return "cpu"

    @classmethod
    def join_group(cls, distribution: Distribution) -> ProcessGroup:
        """Connect to the other processes of the run, which a launcher has described in the environment."""
        raise BackendError(f"{cls.__name__} cannot train in several processes. Remove the option distributed.")

    # The model

    def build(self, get_model: Callable[[], Any], seed: int) -> None:
        """Make the model, with initial values that depend on ``seed`` alone, and put it on the device."""
        self.backend.set_random_seed(seed)
        with sl.set_default_device_ctx(self.device):
            self.model = get_model()
        if not isinstance(self.model, sl.Module):
            raise ConfigError(
                f"get_model returned a {type(self.model).__name__}, but the backend {self.backend.name!r} "
                "needs a seqloom Module."
            )

    def named_modules(self) -> dict[str, Any]:
        """The model, as "", and every module inside it."""
        return dict(self.model.named_modules())

    def weights(self) -> dict[str, Weight]:
        """Every key of the model's checkpoint."""
        return module_weights(self.model)

    def get_weights(self) -> dict[str, NDArray[Any]]:
        """The values of all weights, on the host."""
        return {name: self.backend.to_numpy(weight.value.raw_tensor) for name, weight in self.weights().items()}

    def set_weights(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Assign to some weights, which keep their dtype. The engine has checked names and shapes."""
        weights = self.weights()
        for name, array in arrays.items():
            parameter = weights[name].value
            value = sl.convert_to_tensor(self.backend.from_numpy(array, self.device), dims=parameter.dims)
            parameter.assign(sl.cast(value, parameter.dtype))

    def freeze(self, names: Iterable[str]) -> None:
        """Neither train nor save these weights."""
        self.frozen.update(names)
        for name, weight in self.weights().items():
            if name in self.frozen:
                weight.value.trainable = False

    # Steps

    def start_pass(self, *, training: bool) -> None:  # noqa: B027
        """A pass through a dataset begins. This is for frameworks whose modules have a mode."""

    def seed_step(self, seed: int) -> None:
        """Seed the generator that an eager step draws from."""
        self.backend.set_random_seed(seed)

    def put_input(self, array: NDArray[Any]) -> Any:
        """An array of a feed on the device."""
        return self.backend.from_numpy(array, self.device)

    def run_eagerly(self, step: Step, feed: Feed, info: StepInfo) -> sl.RunCtx:
        """Run ``step`` with its data on the device. Lengths stay on the host, and strings in NumPy."""
        convert = self.backend.from_numpy
        data = {key: x if x.dtype.kind in "OSU" else self.put_input(x) for key, x in feed.data.items()}
        lengths = {key: convert(sizes, "cpu") for key, sizes in feed.lengths.items()}
        self.seed_step(info.seed)
        with sl.set_default_device_ctx(self.device):
            return step.run(data, lengths, convert(np.array(len(feed), "int32"), "cpu"), info)

    def eval_step(self, step: Step, feed: Feed, info: StepInfo) -> Scores:
        """This rank's scores, without gradients. ``info.train_flag`` may be on."""
        return Scores.capture(self.run_eagerly(step, feed, info))

    def forward_step(self, step: Step, feed: Feed, info: StepInfo) -> Outputs:
        """The outputs as NumPy arrays, with bfloat16 as float32."""
        outputs = Outputs.capture(self.run_eagerly(step, feed, info))
        return outputs.with_arrays(
            [x if isinstance(x, np.ndarray) else self.backend.to_numpy(x) for x in outputs.arrays]
        )

    def exporter(self) -> Exporter:
        """What writes this model's forward steps for deployment."""
        raise BackendError(
            f"The backend {self.backend.name!r} cannot export. Every backend reads the same weights, so set backend to "
            '"torch" for ONNX, or to "tensorflow" for a SavedModel.'
        )

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the engine may split the batch and try again. The failed step must have added to no gradient."""
        return False

    def peak_device_memory(self) -> int | None:
        """The most bytes that were in use on an accelerator, if that is known."""
        return None

    def free_cached_memory(self) -> None:  # noqa: B027
        """Give back the device memory that the framework holds but does not use, if it can do that."""

    def profiling(self, settings: Mapping[str, Any]) -> AbstractContextManager[Callable[[], bool]]:
        """Profile some steps. Call the function after each one: it tells whether the trace has been written."""
        raise BackendError(f"The backend {self.backend.name!r} does not support torch_profile. Remove that option.")

    # Training

    @abstractmethod
    def start_training(self, rule: UpdateRule) -> None:
        """Make the optimizer. Begin with ``self.refuse_unsupported(rule)``."""

    @abstractmethod
    def set_learning_rate(self, rate: float) -> None:
        """Use this rate from the next update on."""

    @abstractmethod
    def train_step(
        self, step: Step, feed: Feed, info: StepInfo, *, counts: Mapping[str, float] | None, update_follows: bool
    ) -> Scores:
        """Add the gradient of ``objective(ctx, counts)`` to the pending gradients, and return this rank's scores.

        In a group with ``joint_batch``, the trainer sums the normalisers over the ranks and passes those as ``counts``.
        ``update_follows`` is a hint: without it, the gradients need not be exchanged yet.
        """

    @abstractmethod
    def update(self, seed: int) -> float | None:
        """Apply the pending gradients and clear them. Returns their norm if the rule asks for it.

        ``seed`` is for gradient noise, and is the same on all ranks.
        """

    @abstractmethod
    def end_epoch(self) -> None:
        """Drop the pending gradients. In a group, also make weights and optimizer state equal on all ranks."""

    # Files. The engine passes a temporary path, and syncs and renames the file. Only rank 0 writes.

    @classmethod
    def read_checkpoint(cls, path: Path, key: str | None = "model") -> Checkpoint:
        """Read weights in this trainer's format, or raise ``DamagedFileError``. ``key`` is for formats that nest."""
        return read_safetensors(path)

    @classmethod
    def write_checkpoint(cls, path: Path, checkpoint: Checkpoint) -> None:
        """Write weights in this trainer's format."""
        write_safetensors(path, checkpoint)

    @classmethod
    def verify(cls, path: Path) -> None:
        """Raise ``DamagedFileError`` unless this file of weights or optimizer state is whole."""
        read_safetensors(path)

    def save_weights(self, path: Path, progress: Progress) -> None:
        """Write the weights that are not frozen."""
        arrays = {name: array for name, array in self.get_weights().items() if name not in self.frozen}
        if self.group.rank == 0:
            self.write_checkpoint(path, Checkpoint(arrays, progress))

    @abstractmethod
    def save_optimizer(self, path: Path, progress: Progress) -> None:
        """Write the optimizer's slots and the loss scale."""

    @abstractmethod
    def load_optimizer(self, path: Path) -> None:
        """Undo :meth:`save_optimizer`, or raise ``CheckpointError`` if the file does not fit."""

    @abstractmethod
    def get_local_state(self) -> dict[str, NDArray[Any]]:
        """What an exact resume in mid-epoch needs besides those two files.

        That is the pending gradients, and whatever differs from rank 0, such as batch-norm statistics.
        """

    @abstractmethod
    def set_local_state(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Undo :meth:`get_local_state`."""
