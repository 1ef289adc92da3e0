"""The engine: from a config to a loaded model, and on to training, evaluation or forwarding."""

import copy
import functools
import importlib
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import seqloom as sl
from seqloom.backend import Backend, installed_backends
from seqloom.errors import CheckpointError, ConfigError, did_you_mean
from seqloom.training import InferenceTrainer, ProcessGroup, Step, StepInfo, Trainer, TrainerOptions
from seqloom_datasets.file_cache import configure_file_cache
from seqloom_engine.callback import as_callback
from seqloom_engine.config.config import Config, as_config
from seqloom_engine.config.conversions import distribution, trainer_options, update_rule
from seqloom_engine.config.parsing import parse_options
from seqloom_engine.datasets import Datasets
from seqloom_engine.exporting.export import export_step
from seqloom_engine.feeds import FeedSources
from seqloom_engine.interruption import RunStopped
from seqloom_engine.log import configure_log, log
from seqloom_engine.passes import Passes
from seqloom_engine.position import Pass, Position
from seqloom_engine.rates.file import EpochData
from seqloom_engine.rates.history import History
from seqloom_engine.reporting.reporter import Reporter
from seqloom_engine.restoring import restore_model, restore_training
from seqloom_engine.saving import snapshot_settings
from seqloom_engine.steps import make_step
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
        with self._config.activated():
            return method(self, *args, **kwargs)

    return wrapper


def _default_backend() -> str:
    """torch, or else any installed backend but NumPy, or else that."""
    return min(installed_backends(), key=lambda name: (name != "torch", name == "numpy"))


def _use_lovely_tensors() -> None:
    """Have torch's tensors print as summaries. No result depends on that, so a missing library is no error."""
    try:
        importlib.import_module("lovely_tensors").monkey_patch()
    except ImportError as error:
        log.warning(f"use_lovely_tensors has no effect: {error}. To install that: pip install lovely-tensors")


class Engine:
    """Runs a config, which is a :class:`Config` or a dict of options::

        with Engine(load_config("train.py")) as engine:
            engine.train()
            engine.forward("dev", HypothesisWriter("hyps.tsv"))

    Each method loads what it needs. Call an ``init_`` method first to pass datasets in, to get at the model beforehand,
    or to have changes to the config read.
    """

    def __init__(self, config: Config | dict[str, Any]):
        self._config = as_config(config)
        self._position = Position()
        self._trainer: Trainer | None = None
        self._training: Training | None = None
        self._group = ProcessGroup()
        self._has_weights = False
        self._advice_given: set[str] = set()
        self._read_options()
        if self._options.startup_callback:
            with self._config.activated():
                self._options.startup_callback(config=self._config._as_argument)
            self._read_options()
        if self._options.use_lovely_tensors:
            _use_lovely_tensors()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # After any other failure the ranks are out of step, and leaving the group could wait for ever.
        if error is None or isinstance(error, RunStopped):
            self.close()

    @property
    def trainer(self) -> Trainer:
        """The backend's trainer, which holds the model. If there is none yet, :meth:`init_model` is called."""
        if self._trainer is None:
            self.init_model()
        assert self._trainer is not None
        return self._trainer

    @property
    def model(self) -> Any:
        """The model as ``get_model`` returned it."""
        return self.trainer.model

    @property
    def epoch(self) -> int:
        """The epoch that is being trained, or else the one that was trained or loaded last."""
        return self._position.epoch

    @property
    def step(self) -> int:
        """The number of training batches so far, over all epochs."""
        return self._position.step

    @property
    def history(self) -> dict[int, EpochData]:
        """A copy of each epoch's rate and scores, as :func:`read_rate_file` gives them."""
        return copy.deepcopy(self._history.epochs)

    @_under_config
    def init_model(self) -> None:
        """Build the model, and load the checkpoint that the config names, or else the latest one."""
        self._read_options()
        trainer = self._new_trainer(ProcessGroup())
        path = weights_for_inference(self._options, type(trainer))
        self._position, self._has_weights = restore_model(self._options, trainer, path)
        self._trainer, self._training = trainer, None

    @_under_config
    def init_training(self, *, train: Any = None, dev: Any = None, eval: Any = None) -> None:
        """Build everything, and go to where the files under ``model`` say that the training stands.

        The arguments are datasets or their specs, and take the place of the config's.
        """
        self._read_options()
        options, step = self._options, self._make_step()
        rule, group = update_rule(options), self._join_group()
        with self._lock():
            trainer, history = self._new_trainer(group), History(options)
            sources, specs = self._sources(step, group), self._datasets().evaluation(dev, eval)
            data = TrainingData(step, sources.training(train), [sources.evaluation(*each) for each in specs.items()])
            settings = snapshot_settings(options, trainer)
            start = group.gather(start_of_training(options, type(trainer), settings) if group.rank == 0 else Start())[0]
            history.review(start.finished_epoch)
            self._position, self._has_weights = restore_training(options, trainer, rule, start)
            self._trainer, self._history = trainer, history
            self._training = Training(options, trainer, self._position, history, data, start)

    @_under_config
    def train(self) -> None:
        """Train up to ``num_epochs``, from where the last training stopped.

        Raises :class:`RunStopped` after saving if a signal ends the run early, and :class:`DivergenceError` if a loss
        is no longer finite.
        """
        if self._training is None:
            self.init_training()
        assert self._training is not None
        self._has_weights = True
        with self._lock():
            self._training.run()

    @_under_config
    def evaluate(self, dataset: str | None = None) -> dict[str, float]:
        """The scores on the evaluation set of that name, or on all, under keys such as ``dev_loss_ce``.

        No file is changed.
        """
        sets = self._evaluation_sets()
        if not sets:
            raise ConfigError("There is nothing to evaluate: the config has none of dev, eval and eval_datasets.")
        if dataset is not None and dataset not in sets:
            hint = did_you_mean(str(dataset), sets)
            raise ConfigError(f"The config has no evaluation set {dataset!r:.100}. It has {', '.join(sets)}.{hint}")
        trainer = self._loaded_trainer("evaluate")
        step = self._training.data.step if self._training else self._make_step()
        scores: dict[str, float] = {}
        for name in [dataset] if dataset else sets:
            source = sets[name] if self._training else self._sources(step, trainer.group).evaluation(name, sets[name])
            scores |= self._passes(name).evaluate(source, step)
        return scores

    def forward(self, dataset: Any = None, callback: Any = None) -> None:
        """Run ``forward_step`` on a dataset, and hand each sequence's outputs to a :class:`ForwardCallback`.

        The arguments take the place of ``forward_data`` and ``forward_callback``, and have the same forms.
        """
        self._forward(dataset, callback)

    @_under_config
    def export(
        self, path: str | Path | None = None, *, force: bool = False, length: int = 100, tolerance: float = 1e-4
    ) -> Path:
        """Write ``forward_step`` and the config's checkpoint in the backend's format for deployment, in float32.

        It is kept if, on random sequences of up to ``length``, it agrees with the original to within ``tolerance``.
        ``force`` lets it take the place of an earlier one. Returns the path, which by default is beside the checkpoint.
        """
        self._read_options()
        options, (backend, trainer_class) = self._options, self._trainer_class()
        trainer = trainer_class(backend, TrainerOptions(device="cpu", trace=False), ProcessGroup())
        step = make_step(options, lambda: trainer.model, is_forward=True)
        position, has_weights = restore_model(options, trainer, weights_for_inference(options, trainer_class))
        suffix = trainer.exporter().suffix
        self._require_weights(trainer, has_weights, "export")
        if path is None:
            if not options.model:
                raise ConfigError("The config lacks model, after which the export would be named. Name it with -o.")
            path = ModelFiles(options.model, suffix).weights(position.epoch)
        info = StepInfo(epoch=position.epoch, step=position.step, seed=0)
        export_step(trainer, step, info, Path(path), force=force, length=length, tolerance=tolerance)
        return Path(path)

    @_under_config
    def close(self) -> None:
        """Hand the model to ``shutdown_callback`` and leave the process group, if there are such.

        A ``with`` block calls this at its end, unless it has failed.
        """
        if self._options.shutdown_callback and self._trainer is not None:
            self._options.shutdown_callback(model=self.model)
        self._group.close()
        self._group = ProcessGroup()

    @functools.cached_property
    def _history(self) -> History:
        return History(self._options)

    @_under_config
    def _forward(self, dataset: Any, callback: Any, *, may_skip: bool = False, keeps_order: bool = False) -> None:
        step, (name, spec) = self._make_step(is_forward=True), self._datasets().find(dataset)
        callback = as_callback(self._options.required("forward_callback") if callback is None else callback)
        self._loaded_trainer("forward")
        source = self._sources(step, ProcessGroup()).forwarding(name, spec, may_skip=may_skip, keeps_order=keeps_order)
        self._passes(name).forward(source, step, callback)

    def _evaluation_sets(self) -> Mapping[str, Any]:
        """By name, the sources that the training has built, or else the specs."""
        if self._training:
            return {source.name: source for source in self._training.data.evaluation}
        return self._datasets().evaluation()

    def _datasets(self) -> Datasets:
        return Datasets(self._config, self._options)

    def _sources(self, step: Step, group: ProcessGroup) -> FeedSources:
        return FeedSources(self._config, self._options, step, group)

    def _make_step(self, *, is_forward: bool = False) -> Step:
        return make_step(self._options, lambda: self.model, is_forward=is_forward)

    def _read_options(self) -> None:
        """Read the config as it is now, since a program may change it between calls."""
        self._options = options = parse_options(self._config.entries())
        self._configure_log()
        configure_file_cache(options.file_cache_opts.as_dict() if options.file_cache_opts else {})
        for warning in self._config._advice():
            if warning not in self._advice_given:
                self._advice_given.add(warning)
                log.warning(warning)

    def _configure_log(self) -> None:
        options = self._options
        files = [options.log] if isinstance(options.log, str) else options.log
        levels = [options.log_verbosity] if isinstance(options.log_verbosity, int) else options.log_verbosity
        configure_log(max(levels, default=3), () if options.dry_run else files, self._group.rank)

    def _trainer_class(self) -> tuple[Backend, type[Trainer]]:
        if self._options.PYTORCH_CUDA_ALLOC_CONF and not self._options.distributed:
            os.environ["PYTORCH_CUDA_ALLOC_CONF"] = self._options.PYTORCH_CUDA_ALLOC_CONF
        sl.select_backend(self._options.backend or _default_backend())
        backend = sl.get_backend()
        return backend, backend.trainer_class() or InferenceTrainer

    def _join_group(self) -> ProcessGroup:
        if (wanted := distribution(self._options)) and self._group.distribution is None:
            self._group = self._trainer_class()[1].join_group(wanted)
            self._configure_log()
        return self._group

    def _new_trainer(self, group: ProcessGroup) -> Trainer:
        backend, trainer_class = self._trainer_class()
        return trainer_class(backend, trainer_options(self._options), group)

    def _lock(self) -> AbstractContextManager[None]:
        options = self._options
        if not options.model or options.dry_run or self._group.rank != 0:
            return nullcontext()
        return training_lock(Path(options.model))

    def _loaded_trainer(self, verb: str) -> Trainer:
        self._require_weights(self.trainer, self._has_weights, verb)
        return self.trainer

    def _require_weights(self, trainer: Trainer, has_weights: bool, verb: str) -> None:
        options = self._options
        if not (has_weights or options.allow_random_model_init or not trainer.weights()):
            looked = (
                f"there is none under {Path(options.model).absolute()}" if options.model else "the config names none"
            )
            raise CheckpointError(
                f"There is no checkpoint to {verb}: {looked}. Train first, or set load or load_epoch. "
                "To use random weights on purpose, set allow_random_model_init = True."
            )

    def _passes(self, dataset_name: str) -> Passes:
        position = Position(self._position.epoch, self._position.step, Pass(dataset_name))
        return Passes(self._options, self.trainer, position, Reporter(self._options, self.trainer, position))
