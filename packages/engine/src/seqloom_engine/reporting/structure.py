"""A model as a tree of modules, with their dims and parameter counts."""

import math
from collections import Counter, defaultdict

import seqloom as sl
from seqloom.training import Trainer, Weight


def count_parameters(trainer: Trainer) -> tuple[int, int]:
    """All numbers in the model's checkpoint, and the trainable ones. A shared parameter counts once."""
    weights = [weight for weight in trainer.weights().values() if weight.name == weight.first_name]
    return sum(math.prod(w.shape) for w in weights), sum(math.prod(w.shape) for w in weights if w.trainable)


def describe_model(trainer: Trainer) -> str:
    """One line for each module, with the weights that it holds itself. A layer like the one before gets only one."""
    own: dict[str, list[str]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for weight in trainer.weights().values():
        *owner, attribute = weight.name.split(".")
        own[".".join(owner)].append(f"{attribute}{_describe_weight(weight)}")
        for depth in range(len(owner) + 1) if weight.name == weight.first_name else ():
            counts[".".join(owner[:depth])] += math.prod(weight.shape)

    modules = trainer.named_modules()
    order = {path: index for index, path in enumerate(modules)}

    def place_in_tree(path: str) -> list[int]:
        parts = path.split(".") if path else []
        return [order.get(".".join(parts[: depth + 1]), 0) for depth in range(len(parts))]

    def inside(path: str) -> list[tuple[str, type, list[str]]]:
        return [
            (p[len(path) :], type(module), own[p]) for p, module in modules.items() if f"{p}.".startswith(f"{path}.")
        ]

    def repeats_a_layer(path: str) -> bool:
        name = path.rpartition(".")[2]
        if not name.isdecimal():
            return False
        parts = inside(path)
        return len(parts) > 1 and parts == inside(f"{path.removesuffix(name)}{int(name) - 1}")

    rows: list[tuple[str, str, str]] = []
    folded: tuple[str, ...] = ()
    for path in sorted(modules, key=place_in_tree):
        if path.startswith(folded):
            continue
        name, weights = path.rpartition(".")[2], "  ".join(own[path])
        if repeats_a_layer(path):
            folded, weights = (f"{path}.",), "like the one before"
        label = "  " * len(place_in_tree(path)) + (name or "model")
        rows.append((f"{label}: {type(modules[path]).__name__}", f"{counts[path]:,}", weights))
    width, digits = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{label:{width}}  {count:>{digits}}  {weights}".rstrip() for label, count, weights in rows)


def _describe_weight(weight: Weight) -> str:
    if weight.name != weight.first_name:
        return f" = {weight.first_name}"
    if isinstance(weight.value, sl.Parameter):
        sizes = (f"{dim.name}={dim.dimension}" if dim.name else str(dim.dimension) for dim in weight.value.dims)
        return f"[{', '.join(sizes)}]"
    return str(list(weight.shape))
