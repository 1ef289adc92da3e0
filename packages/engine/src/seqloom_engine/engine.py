"""The engine: from a config to a loaded model, and on to training, evaluation or forwarding."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import seqloom as sl
from seqloom.backend import Backend, installed_backends
from seqloom.errors import CheckpointError, ConfigError
from seqloom.training import (
    Checkpoint,
    InferenceTrainer,
    ProcessGroup,
    Progress,
    Step,
    StepInfo,
    Trainer,
    TrainerOptions,
)
from seqloom_datasets.file_cache import configure_file_cache
from seqloom_engine.callback import ForwardCallback
from seqloom_engine.config.advice import advise
from seqloom_engine.config.config import Config, as_config
from seqloom_engine.config.functions import call
from seqloom_engine.config.options import Options
from seqloom_engine.data import Sources
from seqloom_engine.exporting.export import export_step
from seqloom_engine.extras import use_lovely_tensors
from seqloom_engine.log import configure_log, log
from seqloom_engine.passes import Passes
from seqloom_engine.position import Pass, Position
from seqloom_engine.rates.history import History
from seqloom_engine.reporting.reporter import Reporter
from seqloom_engine.restoring import restore_model, restore_training
from seqloom_engine.saving import snapshot_settings
from seqloom_engine.steps import make_step
from seqloom_engine.storage.formats import write_weights
from seqloom_engine.storage.lock import training_lock
from seqloom_engine.storage.model_files import ModelFiles
from seqloom_engine.storage.start import Start, start_of_training, weights_for_inference
from seqloom_engine.training import Training, TrainingData

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E", bound="Engine")


def _under_config(method: Callable[Concatenate[E, P], T]) -> Callable[Concatenate[E, P], T]:
    @functools.wraps(method)
    def wrapper(self: E, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.run_config.activated():
            return method(self, *args, **kwargs)

    return wrapper


def _default_backend() -> str:
    """torch, or else any installed backend but NumPy, or else that."""
    return min(installed_backends(), key=lambda name: (name != "torch", name == "numpy"))


class Engine:
    """Runs a config, which is a :class:`Config` or a dict of its entries::

        engine = Engine(load_config("train.py"))
        engine.train()
        engine.forward(dataset, callback)

    ``train``, ``evaluate`` and ``forward`` load what they need. Call an ``init_`` method first to pass datasets in, or
    to get at the model beforehand.
    """

    def __init__(self, config: Config | dict[str, Any]):
        self.run_config = as_config(config)
        self.position = Position()
        self._trainer: Trainer | None = None
        self._training: Training | None = None
        self._group = ProcessGroup()
        self._has_weights = False
        self._advice_given: set[str] = set()
        self._read_options()
        if self.options.startup_callback:
            with self.run_config.activated():
                call("startup_callback", self.options.startup_callback, config=self.run_config.public)
            self._read_options()
        if self.options.use_lovely_tensors:
            use_lovely_tensors()

    @property
    def trainer(self) -> Trainer:
        if self._trainer is None:
            self.init_model()
        assert self._trainer is not None
        return self._trainer

    @functools.cached_property
    def history(self) -> History:
        """The rates and scores of all epochs."""
        return History(self.options)

    @property
    def model(self) -> Any:
        """The model as ``get_model`` returned it."""
        return self.trainer.model

    @_under_config
    def init_model(self) -> None:
        """Build the model, and load the checkpoint that the config names, or else the latest one."""
        self._read_options()
        trainer = self._new_trainer(ProcessGroup())
        path = weights_for_inference(self.options, type(trainer))
        self.position, self._has_weights = restore_model(self.options, trainer, path)
        self._trainer, self._training = trainer, None

    @_under_config
    def init_training(self, train: Any = None, dev: Any = None, eval: Any = None) -> TrainingData:
        """Build everything, and go to where the files under ``model`` say that the training stands."""
        self._read_options()
        options, step = self.options, self.make_step()
        rule, group = options.update_rule(), self._join_group()
        with self._lock():
            trainer, history = self._new_trainer(group), History(options)
            sources = self.sources(group)
            data = TrainingData(step, sources.training(step, train), sources.evaluation(step, dev, eval))
            settings = snapshot_settings(options, trainer)
            start = group.gather(start_of_training(options, type(trainer), settings) if group.rank == 0 else Start())[0]
            history.review(start.finished_epoch)
            self.position, self._has_weights = restore_training(options, trainer, rule, start)
            self._trainer, self.history = trainer, history
            self._training = Training(options, trainer, self.position, history, data, start)
        return data

    @_under_config
    def train(self) -> None:
        """Train up to ``num_epochs``. Raises :class:`RunStopped` after saving, if a signal ends the run early."""
        if self._training is None:
            self.init_training()
        assert self._training is not None
        self._has_weights = True
        with self._lock():
            self._training.run()

    @_under_config
    def evaluate(self, *, skip: Callable[[str], bool] = lambda name: False) -> dict[str, float]:
        """The scores on the evaluation sets, under keys such as ``dev_loss_ce``. No file is changed."""
        trainer = self._loaded_trainer("evaluate")
        if self._training:
            step, sources = self._training.data.step, self._training.data.evaluation
        else:
            step = self.make_step()
            sources = self.sources(trainer.group).evaluation(step)
        if not sources:
            raise ConfigError("There is nothing to evaluate: the config has none of dev, eval and eval_datasets.")
        scores: dict[str, float] = {}
        for source in sources:
            if not skip(source.name):
                scores |= self._passes(source.name).evaluate(source, step)
        return scores

    @_under_config
    def forward(
        self, dataset: Any = None, callback: Any = None, *, may_skip: bool = False, may_sort: bool = True
    ) -> None:
        """Run ``forward_step`` on ``forward_data``, and hand each sequence's outputs to ``forward_callback``."""
        step = self.make_step(is_forward=True)
        if callback is None:
            callback = self.options.required("forward_callback", "the ForwardCallback that takes the outputs")
        if isinstance(callback, type) or not hasattr(callback, "process_seq"):
            callback = call("forward_callback", callback) if callable(callback) else callback
        if not hasattr(callback, "process_seq"):
            raise ConfigError(f"forward_callback must be a {ForwardCallback.__name__}, or a function that returns one.")
        self._loaded_trainer("forward")
        source = self.sources().forwarding(step, dataset, may_skip=may_skip, may_sort=may_sort)
        self._passes(source.name).forward(source, step, callback)

    @_under_config
    def export(
        self, path: str | Path | None = None, *, force: bool = False, length: int = 100, tolerance: float = 1e-4
    ) -> Path:
        """Write ``forward_step`` and the config's checkpoint in the backend's format for deployment, in float32.

        It is kept if, on random sequences of up to ``length``, it agrees with the original to within ``tolerance``.
        """
        self._read_options()
        options, (backend, trainer_class) = self.options, self._trainer_class()
        trainer = trainer_class(backend, TrainerOptions(device="cpu", trace=False), ProcessGroup())
        step = make_step(options, lambda: trainer.model, is_forward=True)
        position, has_weights = restore_model(options, trainer, weights_for_inference(options, trainer_class))
        suffix = trainer.exporter().suffix
        self._require_weights(trainer, has_weights, "export")
        if path is None:
            prefix = options.required("model", "the prefix of the export, unless -o names it")
            path = ModelFiles(prefix, suffix).weights(position.epoch)
        info = StepInfo(epoch=position.epoch, step=position.step, seed=0)
        export_step(trainer, step, info, Path(path), force=force, length=length, tolerance=tolerance)
        return Path(path)

    @_under_config
    def save_initial_model(self) -> None:
        """Write the weights that a training would start from, as epoch 0 under ``model``."""
        self.init_training()
        files = ModelFiles(self.options.required("model", "the prefix of the checkpoints"), self.trainer.suffix)
        write_weights(files.weights(0), Checkpoint(self.trainer.get_weights(), Progress(0, 0)))

    @_under_config
    def close(self) -> None:
        """Hand the model to ``shutdown_callback`` and leave the process group, if there are such."""
        if self.options.shutdown_callback and self._trainer is not None:
            call("shutdown_callback", self.options.shutdown_callback, model=self.model)
        self._group.close()
        self._group = ProcessGroup()

    def sources(self, group: ProcessGroup | None = None) -> Sources:
        return Sources(self.run_config, self.options, group or ProcessGroup())

    def make_step(self, *, is_forward: bool = False) -> Step:
        return make_step(self.options, lambda: self.model, is_forward=is_forward)

    def _read_options(self) -> None:
        """Read the config as it is now, since a program may change it between calls."""
        self.options = Options.parse(self.run_config.entries())
        self._configure_log()
        configure_file_cache(self.options.file_cache_opts or {})
        for warning in advise(self.run_config):
            if warning not in self._advice_given:
                self._advice_given.add(warning)
                log.warning(warning)

    def _configure_log(self) -> None:
        options = self.options
        files = [options.log] if isinstance(options.log, str) else options.log
        verbosity = options.log_verbosity if isinstance(options.log_verbosity, int) else max(options.log_verbosity)
        configure_log(verbosity, () if options.dry_run else files, self._group.rank)

    def _trainer_class(self) -> tuple[Backend, type[Trainer]]:
        if self.options.PYTORCH_CUDA_ALLOC_CONF and self.options.distributed is None:
            os.environ["PYTORCH_CUDA_ALLOC_CONF"] = self.options.PYTORCH_CUDA_ALLOC_CONF
        sl.select_backend(self.options.backend or _default_backend())
        backend = sl.get_backend()
        return backend, backend.trainer_class() or InferenceTrainer

    def _join_group(self) -> ProcessGroup:
        if (distribution := self.options.distribution()) and self._group.distribution is None:
            self._group = self._trainer_class()[1].join_group(distribution)
            self._configure_log()
        return self._group

    def _new_trainer(self, group: ProcessGroup) -> Trainer:
        backend, trainer_class = self._trainer_class()
        return trainer_class(backend, self.options.trainer_options(), group)

    def _lock(self) -> AbstractContextManager[None]:
        options = self.options
        if not options.model or options.dry_run or self._group.rank != 0:
            return nullcontext()
        return training_lock(Path(options.model))

    def _loaded_trainer(self, verb: str) -> Trainer:
        self._require_weights(self.trainer, self._has_weights, verb)
        return self.trainer

    def _require_weights(self, trainer: Trainer, has_weights: bool, verb: str) -> None:
        options = self.options
        if not (has_weights or options.allow_random_model_init or not trainer.weights()):
            looked = f"there is none under model = {options.model!r}" if options.model else "the config names none"
            raise CheckpointError(
                f"There is no checkpoint to {verb}: {looked}. Train first, or set load or load_epoch. "
                "To use random weights on purpose, set allow_random_model_init = True."
            )

    def _passes(self, dataset_name: str) -> Passes:
        position = Position(self.position.epoch, self.position.step, Pass(dataset_name))
        return Passes(self.options, self.trainer, position, Reporter(self.options, self.trainer, position))
