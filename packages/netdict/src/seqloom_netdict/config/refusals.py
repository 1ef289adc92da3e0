"""The options of RETURNN's engine for network dicts that would change a result, and that seqloom lacks."""

from collections.abc import Iterator, Mapping
from typing import Any

_ONE_NETWORK = "Give the final network as `network`, and start from a checkpoint with preload_from_files."
_NO_SEARCH = "Decoder loops and their search are not supported."
_ADVICE = {
    "pretrain get_network": _ONE_NETWORK,
    "forward_use_search search_train_network_layers": _NO_SEARCH,
    "adadelta adagrad rmsprop": "The optimizers are adam, nadam, momentum and sgd.",
    "grad_clip": "Use gradient_clip.",
    "gradient_clip_avg_norm gradient_clip_global_norm_tag global_norm_tag": "Use gradient_clip_global_norm.",
    "chunk_eval": "Give the dataset a chunking of its own.",
    "init_train_epoch_posthook": "Use epoch_start.",
    "save_epoch1_initial_model": 'Use task = "initialize_model".',
    "use_horovod distributed_tf": "Use distributed.",
    "load_ignore_missing_vars": "Use preload_from_files with ignore_missing.",
    "sparse_input": "Declare the input in extern_data.",
    "max_pad_size": "Use a seq_ordering that sorts, such as laplace.",
    "shuffle_batches": "Use online_shuffle_batches.",
    "eval_output_file eval_output_file_per_seq": "`seqloom eval` prints the scores.",
    "dataset_pipeline decouple_constraints eval_use_train_flag grad_norm_to_clip_to_zero inc_seq_length": "",
    "maximize_grad_norm param_dropout param_variational_noise reinit_network_each_epoch seq_drop": "",
    "enforce_min_len1 reset_updater_vars_mod_step use_last_best_model": "",
}
_REFUSED = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_NEUTRAL = {"window": 1, "context_window": 1, "chunking_variance": 0, "shuffle_frames_of_nseqs": 0}
"""Options of the config and of each dataset, with the value at which they do nothing."""


def refusals(entries: Mapping[str, Any], datasets: Mapping[str, Any]) -> Iterator[str]:
    """What is wrong with the options, one sentence for each."""
    for name, advice in _REFUSED.items():
        if _is_on(entries.get(name)):
            yield f"{name} is not supported. {advice}".rstrip()
    if str(entries.get("task")).startswith("search"):
        yield f"task = {entries['task']!r} is not supported. {_NO_SEARCH}"
    places = {"": entries} | {f" of the dataset {name!r}": spec for name, spec in datasets.items()}
    for place, options in places.items():
        for name, neutral in _NEUTRAL.items():
            if isinstance(options, Mapping) and _is_on(value := options.get(name)) and str(value) != str(neutral):
                yield f"{name} = {value!r:.50}{place} is not supported."


def _is_on(value: Any) -> bool:
    """An empty dict counts as on, as in ``pretrain = {}``."""
    return value is not None and not (isinstance(value, int | float | str) and value in (0, "", "0"))
