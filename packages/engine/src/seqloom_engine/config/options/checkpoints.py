"""The options that save, remove and load checkpoints."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from seqloom_engine.config.schema import REQUIRED, Function, Keys, option


@dataclass(frozen=True, kw_only=True)
class CleanupKeys(Keys):
    """An epoch stays if any key keeps it. An empty dict removes nothing, like False."""

    keep_last_n: int = option(2, "The number of latest epochs to keep.", minimum=1)
    keep_best_n: int = option(
        4, "The number of best epochs, by every score. Unless it is 0, epochs without scores stay too.", minimum=0
    )
    keep: Collection[int] | None = option(
        None, "Further epochs. By default they are milestones that thin out: 5, 10, 20, 40 and so on."
    )


@dataclass(frozen=True, kw_only=True)
class PreloadKeys(Keys):
    """Each entry is a dict of these. They load after the main checkpoint, and the alphabetically first entry wins."""

    filename: str | None = option(
        REQUIRED, "The checkpoint. With None, the weights of `prefix` or `pattern` keep their initial values."
    )
    init_for_train: bool | Literal["always"] = option(
        False,
        'When to load: outside training only (False), or when a new training starts (True). With `"always"`, the '
        "weights are neither trained nor saved.",
    )
    prefix: str = option("", "Put in front of the file's names.")
    pattern: str | None = option(None, "A glob over the model's names, for an entry whose `filename` is None.")
    checkpoint_key: str | None = option("model", "Where a `.pt` file has the weights; None for a bare state dict.")
    ignore_params: Collection[str] = option((), "Names to leave out, with the prefix.")
    ignore_params_prefixes: Collection[str] = option((), "The beginnings of names to leave out.")
    var_name_mapping: Mapping[str, str] | None = option(
        None, "For a name of the model, the file's name with the prefix."
    )
    ignore_missing: bool = option(False, "Allow weights under `prefix` that nothing has loaded.")
    custom_missing_load_func: Function | None = option(
        None,
        "Returns an array, or None, for each weight under `prefix` that the file lacks.",
        arguments=("name", "shape", "preload_model_state"),
        may_go_unused=True,
    )


@dataclass(frozen=True, kw_only=True)
class CheckpointOptions:
    """Checkpoints

    [Long runs](long-runs.md) says where a training goes on. The name of a checkpoint to load may lack its ending.
    """

    model: str | None = option(None, "The prefix of [the run's files](formats.md). Without it nothing is saved.")
    save_interval: int = option(1, "Save every so many epochs, and the last.", minimum=1)
    snapshot_interval_sec: float = option(
        300, "The time between two snapshots within an epoch, which is the most that a crash loses.", minimum=0
    )
    cleanup_old_models: CleanupKeys | Literal[False] = option(False, "Remove old checkpoints after each epoch.")
    apply_cleanup_old_models_to_optim_states: bool = option(
        False, "Keep the optimizer file of every epoch that is kept, and not just those of the latest two."
    )
    load: str | None = option(
        None,
        "The checkpoint to forward, evaluate or export, by default the latest under `model` up to `num_epochs`. "
        "Training starts from it if there is none under `model`, or with `start_epoch`.",
    )
    load_epoch: int | None = option(
        None, "Like `load`, which wins, but as an epoch under `model`. 0 or less means none."
    )
    allow_random_model_init: bool = option(False, "Forward, evaluate or export even without a checkpoint.")
    import_model_train_epoch1: str | None = option(None, "A checkpoint with the first weights of a new training.")
    start_epoch: int | None = option(
        None, 'Train from this epoch on, at every start, whatever later ones exist. `"auto"` means None.', minimum=1
    )
    resume_without_optimizer: bool = option(
        False, "Go on from an epoch that has only weights, in any format, with a new optimizer."
    )
    preload_from_files: Mapping[str, PreloadKeys] | None = option(
        None, "Parts of other checkpoints to load, each under a name of your choice."
    )
    load_model_post_hooks: Sequence[Function] = option((), "Functions to call after all loading.", arguments=("model",))
