"""Choosing the files that a run starts from."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from seqloom.errors import CheckpointError, ConfigError
from seqloom.training import DamagedFileError, Trainer
from seqloom_engine.config.options import Options
from seqloom_engine.log import log
from seqloom_engine.plugins import checkpoint_readers
from seqloom_engine.storage.formats import verify_files
from seqloom_engine.storage.model_files import ModelFiles, epoch_in_name, with_suffix
from seqloom_engine.storage.snapshot import Snapshot, snapshot_folder


@dataclass(frozen=True)
class Start:
    """Where a training begins."""

    finished_epoch: int = 0
    weights: Path | None = None
    optimizer: Path | None = None
    snapshot: Snapshot | None = None
    """Progress beyond ``finished_epoch``."""
    unusable: list[Path] = field(default_factory=list)
    """The files of later progress, which has to be made again. They are renamed."""


def weights_for_inference(options: Options, trainer: type[Trainer]) -> Path | None:
    """The checkpoint that the config names, or else the latest one."""
    if named := _named_weights(options, trainer):
        return named
    files = ModelFiles(options.model, trainer.suffix).epochs_in_any_format() if options.model else {}
    epochs = [epoch for epoch in files if epoch <= options.last_epoch]
    if epochs and max(files) > max(epochs):
        log.warning(
            f"Epoch {max(epochs)} is used, because num_epochs is {options.num_epochs}. "
            f"For the latest, pass --epoch {max(files)} or set load_epoch."
        )
    return files[max(epochs)] if epochs else None


def start_of_training(options: Options, trainer: type[Trainer], settings: dict[str, str]) -> Start:
    """Look at the files, and change none. ``settings`` are those that a snapshot has to agree with."""
    files = ModelFiles(options.model, trainer.suffix) if options.model else None
    start = _forced_start(options, trainer, files) or (
        _latest_whole_epoch(options, trainer, files) if files else Start()
    )
    if start.weights is None:
        start = replace(_first_start(options, trainer, files), unusable=start.unusable)
    if files is None:
        return start
    if options.start_epoch is None:
        _refuse_to_repeat_another_backend(files, range(start.finished_epoch + 1, options.last_epoch + 1))
    return _with_snapshot(start, files, trainer, options.last_epoch, settings)


def _named_weights(options: Options, trainer: type[Trainer]) -> Path | None:
    if options.load:
        return with_suffix(options.load, trainer.suffix)
    if not options.load_epoch or options.load_epoch < 0:
        return None
    files = ModelFiles(options.required("model"), trainer.suffix)
    epochs = files.epochs_in_any_format()
    if options.load_epoch not in epochs:
        raise CheckpointError(
            f"Epoch {options.load_epoch} cannot be loaded, since {files.weights(options.load_epoch)} does not exist. "
            f"The epochs with a checkpoint are {sorted(epochs)}."
        )
    return epochs[options.load_epoch]


def _forced_start(options: Options, trainer: type[Trainer], files: ModelFiles | None) -> Start | None:
    if options.start_epoch is None:
        return None
    named = _named_weights(options, trainer)
    if options.start_epoch == 1:
        return Start(weights=named)
    return _after_epoch(options.start_epoch - 1, named, options, files, f"start_epoch = {options.start_epoch}")


def _first_start(options: Options, trainer: type[Trainer], files: ModelFiles | None) -> Start:
    if options.import_model_train_epoch1:
        return Start(weights=with_suffix(options.import_model_train_epoch1, trainer.suffix))
    named = _named_weights(options, trainer)
    if named and (epoch := epoch_in_name(named)):
        return _after_epoch(epoch, named, options, files, f"Training on from {named}")
    return Start(weights=named)


def _refuse_to_repeat_another_backend(files: ModelFiles, epochs: range) -> None:
    """Training such an epoch again would leave two sets of weights for it, and the scores of only one."""
    others = [path for e, path in files.epochs_in_any_format().items() if e in epochs and path.suffix != files.suffix]
    if others:
        raise CheckpointError(
            f"{max(others)} is of another backend, whose optimizer state does not move. To go on from those weights, "
            "set resume_without_optimizer = True. To start anew, change the option model."
        )


def _after_epoch(epoch: int, weights: Path | None, options: Options, files: ModelFiles | None, cause: str) -> Start:
    if weights is None and files:
        weights = files.epochs_in_any_format().get(epoch)
    has_optimizer = files is not None and files.optimizer(epoch).exists()
    if weights and (weights.suffix in checkpoint_readers() or (options.resume_without_optimizer and not has_optimizer)):
        return Start(epoch, weights)
    hint = "To start a new training from given weights, set import_model_train_epoch1 instead."
    if files is None:
        raise ConfigError(f"{cause} needs the option model, to find the optimizer state of epoch {epoch}. {hint}")
    weights = weights or files.weights(epoch)
    for path in (weights, files.optimizer(epoch)):
        if not path.exists():
            raise CheckpointError(f"{cause} needs {path}, which does not exist. {hint}")
    return Start(epoch, weights, files.optimizer(epoch))


def _latest_whole_epoch(options: Options, trainer: type[Trainer], files: ModelFiles) -> Start:
    unusable: list[Path] = []
    foreign = files.foreign_epochs()
    bare = files.epochs_in_any_format() if options.resume_without_optimizer else foreign
    epochs = sorted({*files.epochs(), *bare})
    for epoch in reversed([epoch for epoch in epochs if 0 < epoch <= options.last_epoch]):
        if epoch in bare and len(files.existing(epoch)) < 2:
            # If this one is damaged, loading fails. It may be the only copy, and so is not trained again.
            return Start(epoch, bare[epoch], unusable=unusable)
        try:
            verify_files([files.weights(epoch), files.optimizer(epoch)], trainer)
        except DamagedFileError as error:
            if (latest := epochs[-1]) > options.last_epoch and not files.optimizer(epoch).exists():
                # Old epochs lose their optimizer files by design, so all of them would be trained again.
                raise CheckpointError(
                    f"The training under {files.prefix} has reached epoch {latest}, but num_epochs is "
                    f"{options.num_epochs}, and {files.optimizer(epoch)} is gone. "
                    "Raise num_epochs to go on, or change model to start anew."
                ) from error
            log.warning(f"{error}. Epoch {epoch} is trained again.")
            unusable += files.existing(epoch)
        else:
            return Start(epoch, files.weights(epoch), files.optimizer(epoch), unusable=unusable)
    if foreign and max(foreign) > options.last_epoch:
        raise CheckpointError(
            f"There is {foreign[max(foreign)]}, but num_epochs is {options.num_epochs}, so training would start anew. "
            "Raise num_epochs to go on, or change model."
        )
    return Start(unusable=unusable)


def _with_snapshot(
    start: Start, files: ModelFiles, trainer: type[Trainer], last_epoch: int, settings: dict[str, str]
) -> Start:
    try:
        snapshot = Snapshot.read(files)
        if snapshot is None or snapshot.base_epoch < start.finished_epoch or snapshot.epoch > last_epoch:
            return start
        if (obstacle := _obstacle(snapshot, start, settings)) is None:
            snapshot.verify(trainer)
            return replace(start, snapshot=snapshot)
        problem = f"The run was stopped within epoch {snapshot.epoch}, but {obstacle}"
    except DamagedFileError as error:
        problem = str(error)
    log.warning(f"{problem}. Training goes on from the start of epoch {start.finished_epoch + 1}.")
    return replace(start, unusable=[*start.unusable, snapshot_folder(files)])


def _obstacle(snapshot: Snapshot, start: Start, settings: dict[str, str]) -> str | None:
    if snapshot.base_epoch != start.finished_epoch:
        return f"that went on from epoch {snapshot.base_epoch}"
    for name, value in settings.items():
        if snapshot.settings.get(name, value) != value:
            return f"{name} was {snapshot.settings[name]} then, and is {value} now"
    return None
