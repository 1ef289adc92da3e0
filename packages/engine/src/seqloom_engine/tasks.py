"""What the option ``task`` can ask for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from seqloom.errors import ConfigError, did_you_mean
from seqloom.training import Checkpoint, Progress
from seqloom_engine.config.config import Config
from seqloom_engine.config.options import Options
from seqloom_engine.config.options.checkpoints import CleanupKeys
from seqloom_engine.config.parsing import parse_options
from seqloom_engine.engine import Engine
from seqloom_engine.log import log
from seqloom_engine.rates.history import History
from seqloom_engine.restarting import needs_manager, train_with_restarts
from seqloom_engine.storage.cleanup import expendable_files
from seqloom_engine.storage.formats import write_weights
from seqloom_engine.storage.model_files import SUFFIXES, ModelFiles


def run_task(config: Config, task: str | None = None, *, command: Sequence[str] = ()) -> None:
    """Run ``task``, or else the one that the config names. ``python -m COMMAND`` would do the same in a new process."""
    with Engine(config) as engine:
        options = parse_options(config.entries())  # The engine has let the startup_callback change them.
        task = task or options.task
        kind, colon, name = task.partition(":")
        if task == "train" and command and needs_manager(options):
            if status := train_with_restarts(command, options.required("model")):
                raise SystemExit(status)
        elif task in TASKS:
            TASKS[task](engine, options)
        elif not colon or kind not in ("config", "optional-config"):
            raise ConfigError(f"task must be one of {', '.join(TASKS)}, not {task!r}.{did_you_mean(task, TASKS)}")
        elif name in config.values:
            with config.activated():
                config.values[name]()
        elif kind == "config":
            raise ConfigError(f"The task is {task!r}, but the config defines no function {name}.")


def print_scores(scores: Mapping[str, float]) -> None:
    for key, value in scores.items():
        print(key, value)


def _save_initial_model(engine: Engine, options: Options) -> None:
    """Write the weights that a training would start from, as epoch 0."""
    engine.init_training()
    files = ModelFiles(options.required("model"), engine.trainer.suffix)
    write_weights(files.weights(0), Checkpoint(engine.trainer.get_weights(), Progress(0, 0)))


def _clean_up(engine: Engine, options: Options) -> None:
    prefix, keys, history = options.required("model"), options.cleanup_old_models or CleanupKeys(), History(options)
    paths = [path for suffix in SUFFIXES for path in expendable_files(keys, ModelFiles(prefix, suffix), history)]
    if not paths:
        log.info("There is nothing to remove.")
        return
    print("These files are no longer needed:", *paths, sep="\n  ")
    with suppress(EOFError):  # No answer is a no.
        if not options.dry_run and input("Remove them? [y/N] ").strip().lower() in ("y", "yes"):
            for path in paths:
                path.unlink()


TASKS: dict[str, Callable[[Engine, Options], None]] = {
    "train": lambda engine, options: engine.train(),
    "forward": lambda engine, options: engine.forward(),
    "eval": lambda engine, options: print_scores(engine.evaluate()),
    "nop": lambda engine, options: None,
    "nop_init_net_train": lambda engine, options: engine.init_training(),
    "initialize_model": _save_initial_model,
    "cleanup_old_models": _clean_up,
}
