"""Finding the entries of a config that will not do what their author expects."""

import difflib
import types
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine.config.aliases import ALIASES
from seqloom_engine.config.config import Config
from seqloom_engine.config.options import Options

_NEEDLESS = frozenset(
    {"cache_size", "forward_auto_split_batch_on_oom", "packed_fallback_allowed", "torch_dataloader_shard_workers"}
)
"""What these ask for is always the case."""
_NOT_HONOURED = {
    "forward_batch_size": "Use batch_size_dev.",
    "forward_use_search": "Search in forward_step.",
    "tf_session_opts": "Set up TensorFlow in the config, through tf.config.",
    "torch_optimizer_step": "The optimizer's own step is used.",
    "use_horovod": "Use distributed.",
}
"""With what to do instead."""
_REFUSED = {
    "grad_clip": "gradient_clip",
    "gradient_clip_avg_norm": "gradient_clip_global_norm",
    "torch_batching": "batch_buckets and online_shuffle_batches, or functions as batch_size and max_seqs",
}
_OPTIONS = frozenset({option.name for option in fields(Options)} | ALIASES | _NEEDLESS)
_SIMILARITY = 0.85


def advise(config: Config) -> Iterator[str]:
    """Warnings about likely typos and about options without effect. Raises where going on would train differently."""
    entries = config.entries()
    known = _OPTIONS | config.other_options | config.translated_options
    for name, value in entries.items():
        if name in _REFUSED:
            if value:
                raise ConfigError(f"{name} is not supported. Use {_REFUSED[name]}.")
        elif name in _NOT_HONOURED:
            if value is not None and value is not False:
                yield f"{name} is set, but seqloom does not honour it. {_NOT_HONOURED[name]}"
        elif name.startswith("rf_") and "behavior_version" not in known:
            yield f"{name} has no effect in a native config. Set behavior_version to make this one of RETURNN's."
        elif name == "torch_cuda_graph" and isinstance(value, dict) and value:
            yield f"torch_cuda_graph turns CUDA graphs on, but seqloom does not honour its {', '.join(value)}."
        elif name == "torch_dataloader_opts":
            if ignored := sorted(set(value or ()) - {"num_workers"}):
                yield f"Of torch_dataloader_opts only num_workers is honoured, not {', '.join(ignored)}."
        elif name not in known and name not in config.helper_names and _could_be_an_option(name, value):
            for option in difflib.get_close_matches(name, known, n=1, cutoff=_SIMILARITY):
                yield f"The config sets {name}, which is no option. Did you mean {option}?"


def _could_be_an_option(name: str, value: Any) -> bool:
    return not name.startswith("_") and not isinstance(value, types.ModuleType | type)
