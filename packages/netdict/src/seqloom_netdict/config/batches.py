"""How RETURNN's engine for network dicts makes batches. With padding that leaks, results depend on that."""

from collections.abc import Collection, Mapping
from typing import Any

from seqloom.errors import ConfigError

REPLACED = ("chunking", "min_chunk_size", "max_seq_length", "min_seq_length", "forward_batch_size")
"""The options whose work :func:`batching_by_dataset` takes over."""


def batching_by_dataset(
    entries: Mapping[str, Any],
    datasets: Mapping[str, Any],
    *,
    keys: Collection[str],
    forward_keys: Collection[str],
    looks_across_time: bool,
) -> dict[str, dict[str, Any]]:
    """The engine's option of that name. Limits count only for ``keys``: the inputs in use that have a length."""
    longest = entries.get("max_seq_length")
    if isinstance(longest, int | float) and longest < 0:
        longest = {entries.get("target") or "classes": -longest}
    rules = {}
    for name in ("train", "dev", *datasets):
        spec = datasets.get(name)
        own = spec if isinstance(spec, Mapping) else {}
        size = _first(entries, "batch_size_train" if name == "train" else "batch_size_dev", "batch_size")
        rules[name] = {"batch_size": _by_key(size, keys)}
        if name in ("train", "dev"):
            rules[name]["max_seq_length"] = _by_key(longest, keys)
        if looks_across_time:
            rules[name] |= _chunking({**entries, **own} if name == "train" else own, keys)
    rules["train"]["min_seq_length"] = _by_key(entries.get("min_seq_length"), keys)
    if not looks_across_time:
        rules["train"] |= _run_of_frames(rules["train"]["batch_size"], entries.get("max_seqs"))
    size = _first(entries, "forward_batch_size", "batch_size_dev", "batch_size")
    rules["forward"] = {"batch_size": _by_key(size, forward_keys)}
    own_choices = entries.get("batching_by_dataset") or {}
    return {name: rules.get(name, {}) | dict(own_choices.get(name, {})) for name in (*rules, *own_choices)}


def _chunking(options: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """A chunk after the first is made only if more than ``min_chunk_size`` frames remain."""
    chunking, rest = options.get("chunking"), options.get("min_chunk_size") or 0
    if isinstance(chunking, str):
        chunking = [int(part) if part.strip().isdecimal() else part for part in chunking.split(":") if part]
    if not chunking:
        return {}
    if not isinstance(rest, int | Mapping):
        raise ConfigError(f"min_chunk_size must be an integer, or a dict of them by key, not {rest!r:.100}.")
    parts = chunking if isinstance(chunking, list | tuple) else [chunking]
    shortest = {key: size + 1 for key, size in rest.items()} if isinstance(rest, Mapping) else rest + 1
    return {"chunking": [_by_key(part, keys) for part in parts], "min_chunk_size": shortest, "keep_first_chunk": True}


def _run_of_frames(size: Any, max_seqs: Any) -> dict[str, Any]:
    """Padding does not count where each frame is computed alone, and a long sequence is spread over several batches."""
    rules = {"batch_size": None, "packed_batch_size": size}
    if isinstance(size, Mapping):
        rules["chunking"] = {key: int(min(size.values())) for key in size}
    if isinstance(max_seqs, int | float) and max_seqs > 0:
        rules["max_seqs"] = max_seqs + 1
    return rules


def _first(entries: Mapping[str, Any], *names: str) -> Any:
    return next((entries[name] for name in names if entries.get(name) is not None), None)


def _by_key(limit: Any, keys: Collection[str]) -> Any:
    is_in_force = isinstance(limit, int | float) and 0 < limit < float("inf")
    return dict.fromkeys(keys, limit) if is_in_force and keys else limit
