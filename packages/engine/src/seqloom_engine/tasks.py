"""What the option ``task`` can ask for."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from seqloom.errors import ConfigError
from seqloom_engine.config.config import Config
from seqloom_engine.config.options import check_choice
from seqloom_engine.engine import Engine
from seqloom_engine.interruption import RunStopped
from seqloom_engine.log import log
from seqloom_engine.rates.history import History
from seqloom_engine.restarting import needs_manager, train_with_restarts
from seqloom_engine.storage.cleanup import Cleanup
from seqloom_engine.storage.model_files import SUFFIXES, ModelFiles


def run_task(config: Config, task: str | None = None, *, command: Sequence[str] = ()) -> None:
    """Run ``task``, or else the one that the config names. ``python -m COMMAND`` would do the same in a new process."""
    engine = Engine(config)
    task = task or engine.options.task
    if task == "train" and command and needs_manager(engine.options):
        if status := train_with_restarts(command, engine.options.required("model", "the prefix of the checkpoints")):
            raise SystemExit(status)
        return
    kind, colon, name = task.partition(":")
    if colon and kind in ("config", "optional-config"):
        if name in config.values:
            with config.activated():
                config.values[name]()
        elif kind == "config":
            raise ConfigError(f"The task is {task!r}, but the config defines no function {name}.")
        return
    check_choice("task", task, TASKS)
    # After any other failure the ranks are out of step, and leaving the group could wait for ever.
    try:
        TASKS[task](engine)
    except RunStopped:
        engine.close()
        raise
    engine.close()


def _evaluate(engine: Engine) -> None:
    for key, value in engine.evaluate().items():
        print(key, value)


def _clean_up(engine: Engine) -> None:
    options = engine.options
    prefix, cleanup = options.required("model", "the prefix of the checkpoints"), Cleanup(options.cleanup_old_models)
    paths = [path for suffix in SUFFIXES for path in cleanup.expendable(ModelFiles(prefix, suffix), History(options))]
    if not paths:
        log.info("There is nothing to remove.")
        return
    print("These files are no longer needed:", *paths, sep="\n  ")
    with suppress(EOFError):  # No answer is a no.
        if not options.dry_run and input("Remove them? [y/N] ").strip().lower() in ("y", "yes"):
            for path in paths:
                path.unlink()


TASKS: dict[str, Callable[[Engine], object]] = {
    "train": Engine.train,
    "forward": Engine.forward,
    "eval": _evaluate,
    "nop": lambda engine: None,
    "nop_init_net_train": Engine.init_training,
    "initialize_model": Engine.save_initial_model,
    "cleanup_old_models": _clean_up,
}
