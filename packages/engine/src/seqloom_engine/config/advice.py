"""Finding the entries of a config that will not do what their author expects."""

import difflib
import types
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from seqloom.errors import ConfigError, did_you_mean
from seqloom_engine.config.aliases import ALIASES
from seqloom_engine.config.options import Options
from seqloom_engine.config.schema import declarations

# RETURNN's options that seqloom lacks. The first two kinds say what to do instead.
REFUSED = {
    "grad_clip": "Use `gradient_clip`.",
    "gradient_clip_avg_norm": "Use `gradient_clip_global_norm`.",
    "torch_batching": "Use `batch_buckets` and `online_shuffle_batches`, or functions as `batch_size` and `max_seqs`.",
}
IGNORED = {
    "forward_batch_size": "Use `batch_size_dev`.",
    "forward_use_search": "Search in `forward_step`.",
    "tf_session_opts": "Set up TensorFlow in the config, through `tf.config`.",
    "torch_optimizer_step": "The optimizer's own step is used.",
    "use_horovod": "Use `distributed`.",
}
NEEDLESS = (
    "cache_size",
    "forward_auto_split_batch_on_oom",
    "packed_fallback_allowed",
    "torch_dataloader_shard_workers",
)

OPTION_NAMES = frozenset({*(each.name for each in declarations(Options)), *ALIASES, *NEEDLESS})
_SIMILARITY = 0.85


def advise(
    entries: Mapping[str, Any], further_options: Collection[str], helpers: Collection[str], unread: Collection[str]
) -> Iterator[str]:
    """Warnings about likely typos and about options without effect. Raises where going on would train differently.

    ``helpers`` are the names that the config's own code reads. They are no typos, however they are spelt. ``unread``
    are the overrides that it does not. A RETURNN config may hand them to any other code, through the global config.
    """
    known = OPTION_NAMES.union(further_options)
    is_native = "behavior_version" not in known
    for name, value in entries.items():
        if name in REFUSED:
            if value:
                raise ConfigError(f"{name} is not supported. {REFUSED[name].replace('`', '')}")
        elif name in IGNORED:
            if value is not None and value is not False:
                yield f"{name} is set, but seqloom does not honour it. {IGNORED[name].replace('`', '')}"
        elif name.startswith("rf_") and is_native:
            yield f"{name} has no effect in a native config. Set behavior_version to make this one of RETURNN's."
        elif name == "torch_cuda_graph" and isinstance(value, dict) and value:
            yield f"torch_cuda_graph turns CUDA graphs on, but seqloom does not honour its {', '.join(value)}."
        elif name == "torch_dataloader_opts":
            if ignored := sorted(set(value or ()) - {"num_workers"}):
                yield f"Of torch_dataloader_opts only num_workers is honoured, not {', '.join(ignored)}."
        elif name == "model" and isinstance(value, str) and value.endswith("/"):
            yield f"model is the prefix of files, so their names start with a dot. Write it like {value + 'epoch'!r}."
        elif name in unread and name not in known and is_native:
            hint = " For a checkpoint's epoch, pass --epoch." if name == "epoch" else did_you_mean(name, known)
            yield f"++{name} has no effect: it is no option, and the config does not read it.{hint}"
        elif name not in known and name not in helpers and _could_be_an_option(name, value):
            for option in difflib.get_close_matches(name, known, n=1, cutoff=_SIMILARITY):
                yield f"The config sets {name}, which is no option. Did you mean {option}?"


def _could_be_an_option(name: str, value: Any) -> bool:
    return not name.startswith("_") and not isinstance(value, types.ModuleType | type)
