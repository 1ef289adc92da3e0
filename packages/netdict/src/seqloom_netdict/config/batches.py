"""How RETURNN's engine for network dicts makes batches. With padding that leaks, results depend on that."""

from collections.abc import Collection, Mapping
from typing import Any

from seqloom.errors import ConfigError
from seqloom_datasets import Batching

REPLACED = ("chunking", "min_chunk_size", "max_seq_length", "min_seq_length", "forward_batch_size")
"""The options whose work :func:`batching_by_dataset` takes over."""


def batching_by_dataset(
    entries: Mapping[str, Any],
    datasets: Mapping[str, Any],
    *,
    target: str,
    keys: Collection[str],
    forward_keys: Collection[str],
    looks_across_time: bool,
) -> dict[str, dict[str, Any]]:
    """The engine's option of that name. Limits count only for ``keys``: the inputs in use that have a length."""
    longest = entries.get("max_seq_length")
    if isinstance(longest, int | float) and longest < 0:
        longest = {target: -longest}
    rules = {}
    for name in ("train", "dev", *datasets):
        spec, trains = datasets.get(name), name == "train"
        size = _by_key(_first(entries, "batch_size_train" if trains else "batch_size_dev", "batch_size"), keys)
        if looks_across_time:
            own = spec if isinstance(spec, Mapping) else {}
            limits = {
                "min_seq_length": _by_key(entries.get("min_seq_length") if trains else None, keys),
                "max_seq_length": _by_key(longest if name in ("train", "dev") else None, keys),
            }
            rules[name] = {"batch_size": size, **_cutting({**entries, **own} if trains else own, limits, keys)}
        else:
            rules[name] = _run_of_frames(size, entries.get("max_seqs"), keys) if trains else {"batch_size": size}
    size = _first(entries, "forward_batch_size", "batch_size_dev", "batch_size")
    rules["forward"] = {"batch_size": _by_key(size, forward_keys)}
    own_choices = entries.get("batching_by_dataset") or {}
    if not isinstance(own_choices, Mapping) or not all(isinstance(own, Mapping) for own in own_choices.values()):
        raise ConfigError(f"batching_by_dataset must be a dict of dicts, not {own_choices!r:.100}.")
    return rules | {name: {**rules.get(name, {}), **own} for name, own in own_choices.items()}


def _cutting(options: Mapping[str, Any], limits: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Chunking, and the ``limits`` on lengths. RETURNN applies those to the chunks, and the engine before chunking."""
    chunking, rest = options.get("chunking"), options.get("min_chunk_size") or 0
    if isinstance(chunking, str):
        chunking = [int(part) if part.strip().isdecimal() else part for part in chunking.split(":") if part]
    Batching(chunking=chunking or None, min_chunk_size=rest, **limits)  # This refuses values of the wrong type.
    parts = [_by_key(part, keys) for part in (chunking if isinstance(chunking, list | tuple) else [chunking])]
    if not parts or not isinstance(sizes := parts[0], Mapping):
        return limits
    shortest, longest, rest = (
        limit if isinstance(limit, Mapping) else {} for limit in (*limits.values(), _by_key(rest, keys))
    )
    if any(0 < (longest.get(key) or 0) < (size or 0) for key, size in sizes.items()):
        raise ConfigError("max_seq_length is below the size of chunking, so it would drop all whole chunks.")
    # A chunk after the first is made only if more than min_chunk_size frames remain.
    return limits | {
        "chunking": parts,
        "min_chunk_size": {key: max((rest.get(key) or 0) + 1, shortest.get(key) or 0) for key in sizes},
        "keep_first_chunk": True,
        "max_seq_length": {key: limit for key, limit in longest.items() if key not in sizes},
    }


def _run_of_frames(size: Any, max_seqs: Any, keys: Collection[str]) -> dict[str, Any]:
    """Padding does not count where each frame is computed alone, and a long sequence is spread over several batches."""
    rules = {"batch_size": None, "packed_batch_size": size}
    if isinstance(size, Mapping) and any(size.values()):
        rules["chunking"] = dict.fromkeys(keys, int(min(filter(None, size.values()))))
    if isinstance(max_seqs, int | float) and max_seqs > 0:
        rules["max_seqs"] = max_seqs + 1
    return rules


def _first(entries: Mapping[str, Any], *names: str) -> Any:
    return next((entries[name] for name in names if entries.get(name) is not None), None)


def _by_key(limit: Any, keys: Collection[str]) -> Any:
    is_in_force = isinstance(limit, int | float) and 0 < limit < float("inf")
    return dict.fromkeys(keys, limit) if is_in_force and keys else limit
