"""Building the model, and bringing it and its training back to where the files say they were."""

from pathlib import Path

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, Trainer, UpdateRule, read_safetensors
from seqloom_engine.config.options import Options
from seqloom_engine.log import DETAIL, log
from seqloom_engine.position import Pass, Position
from seqloom_engine.reporting.structure import count_parameters, describe_model
from seqloom_engine.seeds import model_seed, seed_host
from seqloom_engine.storage.formats import read_weights
from seqloom_engine.storage.model_files import epoch_in_name
from seqloom_engine.storage.start import Start
from seqloom_engine.weights import load_weights


def restore_model(options: Options, trainer: Trainer, path: Path | None) -> tuple[Position, bool]:
    """For inference. Returns the checkpoint's position, and whether any file gave weights."""
    checkpoint, position = _build(options, trainer, path)
    return position, load_weights(options, trainer, checkpoint.arrays, path, training=False, is_new=False)


def restore_training(options: Options, trainer: Trainer, rule: UpdateRule, start: Start) -> tuple[Position, bool]:
    """Returns the position of the batch that comes next, and whether any file gave weights."""
    snapshot, weights, optimizer = start.snapshot, start.weights, start.optimizer
    # Even with a snapshot, get_model is called as it would be for the epoch's checkpoint.
    checkpoint, saved = _build(options, trainer, weights)
    if snapshot:
        weights, optimizer = snapshot.weights, snapshot.optimizer
        checkpoint = read_weights(weights, type(trainer))
    is_new = not (start.finished_epoch or snapshot)
    try:
        has_weights = load_weights(options, trainer, checkpoint.arrays, weights, training=True, is_new=is_new)
    except CheckpointError as error:
        if not is_new:
            error.add_note("To start anew with a changed model, name another prefix: ++model PREFIX")
        raise
    trainer.start_training(rule)
    if optimizer:
        trainer.load_optimizer(optimizer)
    elif 0 < start.finished_epoch < options.last_epoch:
        log.warning(f"There is no optimizer state for {weights}, so training goes on with a new optimizer.")

    if snapshot:
        if snapshot.name:
            trainer.set_local_state(read_safetensors(snapshot.local_state(trainer.group.rank)).arrays)
        return snapshot.positions[trainer.group.rank], has_weights
    if start.finished_epoch and (options.learning_rate_file or start.finished_epoch >= options.last_epoch):
        # The run may have ended before that epoch's evaluation. If so, the rate file shows it, and it is made up.
        return Position(start.finished_epoch, saved.step, Pass(dataset="")), has_weights
    return Position(start.finished_epoch + 1, saved.step), has_weights


def _build(options: Options, trainer: Trainer, path: Path | None) -> tuple[Checkpoint, Position]:
    get_model = options.required("get_model")
    checkpoint, position = Checkpoint({}), Position()
    if path is not None:
        checkpoint = read_weights(path, type(trainer))
        progress = checkpoint.progress
        position = Position(progress.epoch or epoch_in_name(path) or 1, 1 if progress.step is None else progress.step)

    epoch, step = position.epoch, max(position.step - 1, 0)
    seed_host(seed := model_seed(epoch, step, options.random_seed))
    trainer.build(lambda: get_model(epoch=epoch, step=step, device=trainer.device), seed)

    total, trainable = count_parameters(trainer)
    place = f"{trainer.backend.name} ({trainer.device})"
    log.info(f"The model has {total:,} parameters, {trainable:,} of them trainable, on {place}")
    if log.isEnabledFor(DETAIL):
        log.log(DETAIL, describe_model(trainer))
    return checkpoint, position
