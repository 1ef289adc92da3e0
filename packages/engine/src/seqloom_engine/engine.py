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
from seqloom.training import Checkpoint, InferenceTrainer, ProcessGroup, Progress, Step, Trainer, read_safetensors
from seqloom_engine.callback import ForwardCallback
from seqloom_engine.config.advice import advise
from seqloom_engine.config.config import Config, as_config
from seqloom_engine.config.functions import by_keywords, call
from seqloom_engine.config.options import Options
from seqloom_engine.data import Sources
from seqloom_engine.inputs import input_templates, make_templates
from seqloom_engine.log import DETAIL, configure_log, log
from seqloom_engine.passes import Passes
from seqloom_engine.position import TRAIN, Pass, Position
from seqloom_engine.rates.history import History
from seqloom_engine.reporting.reporter import Reporter
from seqloom_engine.reporting.structure import count_parameters, describe_model
from seqloom_engine.saving import batch_settings
from seqloom_engine.seeds import model_seed, seed_host
from seqloom_engine.storage.formats import read_weights, write_weights
from seqloom_engine.storage.lock import training_lock
from seqloom_engine.storage.model_files import ModelFiles
from seqloom_engine.storage.start import Start, start_of_training, weights_for_inference
from seqloom_engine.training import Training, TrainingData
from seqloom_engine.weights import load_weights

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E", bound="Engine")


def _under_config(method: Callable[Concatenate[E, P], T]) -> Callable[Concatenate[E, P], T]:
    @functools.wraps(method)
    def wrapper(self: E, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.run_config.activated():
            return method(self, *args, **kwargs)

    return wrapper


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
        self._build(trainer, path, training=False)
        self._training = None

    @_under_config
    def init_training(self, train: Any = None, dev: Any = None, eval: Any = None) -> TrainingData:
        """Build everything, and go to where the files under ``model`` say that the training stands."""
        self._read_options()
        options, step = self.options, self.train_step()
        rule, group = options.update_rule(), self._join_group()
        with self._lock():
            trainer, history = self._new_trainer(group), History(options)
            sources = self.sources(group)
            data = TrainingData(step, sources.training(step, train), sources.evaluation(step, dev, eval))
            settings = batch_settings(options, group.size)
            start = group.gather(start_of_training(options, type(trainer), settings) if group.rank == 0 else Start())[0]
            history.review(start.finished_epoch)
            self._build(trainer, start.weights, training=True, start=start)
            trainer.start_training(rule)
            self._restore(trainer, start, history)
            self.history = history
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
            step = self.train_step()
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
        step = self.forward_step()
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
    def save_initial_model(self) -> None:
        """Write the weights that a training would start from, as epoch 0 under ``model``."""
        self.init_training()
        files = ModelFiles(self.options.required("model", "the prefix of the checkpoints"), self.trainer.suffix)
        write_weights(files.weights(0), Checkpoint(self.trainer.get_weights(), Progress(0, 0)))

    def close(self) -> None:
        """Leave the process group, if there is one."""
        self._group.close()
        self._group = ProcessGroup()

    def sources(self, group: ProcessGroup | None = None) -> Sources:
        return Sources(self.run_config, self.options, group or ProcessGroup())

    def train_step(self) -> Step:
        return Step(self._bound("train_step", "the function that marks the losses"), self._inputs())

    def forward_step(self) -> Step:
        outputs = self.options.model_outputs
        return Step(
            self._bound("forward_step", "the function that marks the outputs"),
            self._inputs(for_inference=True),
            is_forward=True,
            expected_outputs=None if outputs is None else make_templates("model_outputs", outputs),
        )

    def _bound(self, name: str, meaning: str) -> Callable[[sl.TensorDict], object]:
        function = by_keywords(name, self.options.required(name, meaning), "model", "extern_data")
        return lambda extern_data: function(model=self.model, extern_data=extern_data)

    def _inputs(self, *, for_inference: bool = False) -> sl.TensorDict:
        entries = self.options.required("extern_data", "the dims and dtype of each input, by key")
        return input_templates(entries, for_inference=for_inference)

    def _read_options(self) -> None:
        """Read the config as it is now, since a program may change it between calls."""
        entries = self.run_config.entries()
        self.options = Options.parse(entries)
        self._configure_log()
        for warning in advise(entries, self.run_config.helper_names):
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
        name = self.options.backend or min(installed_backends(), key=lambda name: (name != "torch", name == "numpy"))
        sl.select_backend(name)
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
        return (
            training_lock(Path(options.model))
            if options.model and not options.dry_run and self._group.rank == 0
            else nullcontext()
        )

    def _build(self, trainer: Trainer, path: Path | None, *, training: bool, start: Start | None = None) -> None:
        """Make the model, load it, and set the position to that of its checkpoint."""
        options = self.options
        get_model = options.required("get_model", "the function that builds the model")
        checkpoint = Checkpoint({}) if path is None else read_weights(path, type(trainer))
        epoch = checkpoint.progress.epoch or 1
        step = 0 if path is None else 1 if checkpoint.progress.step is None else checkpoint.progress.step
        self.position = Position(epoch, step)

        built_at = max(step - 1, 0)
        seed_host(seed := model_seed(epoch, built_at, options.random_seed))
        trainer.build(lambda: call("get_model", get_model, epoch=epoch, step=built_at, device=trainer.device), seed)
        total, trainable = count_parameters(trainer)
        log.info(
            f"The model has {total:,} parameters, {trainable:,} trainable, on {trainer.backend.name} ({trainer.device})"
        )
        if log.isEnabledFor(DETAIL):
            log.log(DETAIL, describe_model(trainer))

        if start and start.snapshot:
            checkpoint = read_weights(path := start.snapshot.weights, type(trainer))
        is_new = start is not None and not start.finished_epoch and not start.snapshot
        self._has_weights = load_weights(options, trainer, checkpoint.arrays, path, training=training, is_new=is_new)
        self._trainer = trainer

    def _restore(self, trainer: Trainer, start: Start, history: History) -> None:
        """Load the state of the training, and go to the batch that comes next."""
        snapshot, rank = start.snapshot, trainer.group.rank
        if optimizer := snapshot.optimizer if snapshot else start.optimizer:
            trainer.load_optimizer(optimizer)
        if snapshot:
            if snapshot.name:
                trainer.set_local_state(read_safetensors(snapshot.local_state(rank)).arrays)
            self.position = snapshot.positions[rank]
        elif start.finished_epoch and (history.path or start.finished_epoch >= self.options.last_epoch):
            # The run may have ended before its last evaluation, which the rate file tells.
            self.position = Position(start.finished_epoch, self.position.step, Pass("", complete_frac=1.0))
        else:
            self.position = Position(start.finished_epoch + 1, self.position.step, Pass(TRAIN))

    def _loaded_trainer(self, verb: str) -> Trainer:
        trainer, options = self.trainer, self.options
        if not (self._has_weights or options.allow_random_model_init or not trainer.weights()):
            looked = f"there is none under model = {options.model!r}" if options.model else "the config names none"
            raise CheckpointError(
                f"There is no checkpoint to {verb}: {looked}. Train first, or set load or load_epoch. "
                "To use random weights on purpose, set allow_random_model_init = True."
            )
        return trainer

    def _passes(self, dataset_name: str) -> Passes:
        position = Position(self.position.epoch, self.position.step, Pass(dataset_name))
        return Passes(self.options, self.trainer, position, Reporter(self.options, self.trainer, position))
