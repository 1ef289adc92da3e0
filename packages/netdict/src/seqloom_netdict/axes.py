"""RETURNN's descriptions of axes. The order of a tensor's ``dims`` is always the one that RETURNN stores."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import seqloom as sl
from seqloom.errors import ConfigError, DimError

Description = str | int | sl.Dim | Sequence[Any]


def batch_of(x: sl.Tensor) -> list[sl.Dim]:
    """The batch dim, if there is one."""
    return [dim for dim in x.dims if dim.is_batch_dim()]


def dynamic_of(x: sl.Tensor) -> list[sl.Dim]:
    """The dims whose sizes depend on the data, apart from the batch."""
    return [dim for dim in x.dims if dim.is_dynamic() and not dim.is_batch_dim()]


def spatial_of(x: sl.Tensor) -> list[sl.Dim]:
    """All dims but the batch and the features."""
    return [dim for dim in x.dims if not dim.is_batch_dim() and dim != x.feature_dim]


def time_of(x: sl.Tensor) -> list[sl.Dim]:
    """The first dynamic dim, or else the first spatial one, if there is one."""
    return (dynamic_of(x) or spatial_of(x))[:1]


def features_of(x: sl.Tensor) -> sl.Dim:
    """The feature dim of a tensor that needs one of a fixed size."""
    if x.feature_dim is None or x.feature_dim.is_dynamic():
        kind = "labels" if x.sparse else "no feature axis of a fixed size"
        raise DimError(f"it needs features, but its input has {kind}: {x}")
    return x.feature_dim


_GROUPS: dict[str, Callable[[sl.Tensor], list[sl.Dim]]] = {
    name: group
    for names, group in {
        "b batch": batch_of,
        "t time": time_of,
        "f feature non_spatial": lambda x: [] if x.feature_dim is None else [x.feature_dim],
        "s spatial": spatial_of,
        "dyn dynamic": dynamic_of,
        "static": lambda x: [dim for dim in x.dims if dim.is_static()],
        "except_batch": lambda x: x.remaining_dims(batch_of(x)),
        "except_time": lambda x: x.remaining_dims(batch_of(x) + time_of(x)),
        "spatial_except_time": lambda x: [dim for dim in spatial_of(x) if dim not in time_of(x)],
        "* all": lambda x: list(x.dims),
    }.items()
    for name in names.split()
}
_FORM = re.compile(rf"[btf]+|t\?|dim:\d+|stag:.+|({'|'.join(map(re.escape, _GROUPS))})(:-?\d+)?")


def check_description(description: Any) -> Any:
    """Refuse what describes no axis of any tensor."""
    for part in description if isinstance(description, list | tuple) else [description]:
        if not (_FORM.fullmatch(part.lower()) if isinstance(part, str) else isinstance(part, int | sl.Dim)):
            raise ConfigError(f"{part!r} describes no axis. Use 'B', 'T', 'F', 'dim:SIZE', 'stag:NAME' or a Dim")
    return description


Axes = Annotated[Description, check_description]
"""The type of an option that describes one axis or several."""


def either_axes(axis: Axes | None, axes: Axes | None) -> Axes:
    """The value of an option that has two names."""
    given = [value for value in (axis, axes) if value is not None]
    if len(given) != 1:
        raise ConfigError("it needs either axis or axes")
    return given[0]


def find_axes(x: sl.Tensor, description: Description, aliases: Mapping[sl.Dim, sl.Dim]) -> list[sl.Dim]:
    """The dims that are described. ``aliases`` has those that the config's own dynamic dims stand for."""
    if isinstance(description, str):
        dims = _by_text(x, description.lower(), aliases)
    elif isinstance(description, sl.Dim):
        dims = [dim for dim in x.dims if dim == aliases.get(description, description)]
        dims = dims or _by_text(x, f"dim:{description.dimension}", aliases)
    elif isinstance(description, int):
        dims = list(x.dims[description:][:1]) if description >= -len(x.dims) else []
    else:
        return list(dict.fromkeys(dim for part in description for dim in find_axes(x, part, aliases)))
    if not dims and description not in ("T?", "t?"):
        raise DimError(f"its input has no axis {description!r}: {x}")
    return dims


def _by_text(x: sl.Tensor, text: str, aliases: Mapping[sl.Dim, sl.Dim]) -> list[sl.Dim]:
    kind, _, detail = text.removesuffix("?").partition(":")
    if kind in _GROUPS:
        return _GROUPS[kind](x)[int(detail) :][:1] if detail else _GROUPS[kind](x)
    if kind not in ("dim", "stag"):
        return [dim for letter in kind for dim in _GROUPS[letter](x)]
    if kind == "dim":
        dims = [dim for dim in x.dims if dim.is_static() and str(dim.dimension) == detail]
    else:
        named = [(dim, dim) for dim in x.dims] + [pair for pair in aliases.items() if pair[1] in x.dims]
        dims = list(dict.fromkeys(dim for known, dim in named if detail in (known.name or "").lower()))
    if len(dims) > 1:
        raise DimError(f"{text!r} fits several axes of its input {x}")
    return dims


def batch_major(x: sl.Tensor) -> sl.Tensor:
    """``x`` with the batch first, then the dynamic dims, then the rest."""
    first = batch_of(x) + dynamic_of(x)
    return x.copy_transpose(first + x.remaining_dims(first))


def in_place_of(y: sl.Tensor, x: sl.Tensor, changes: Mapping[sl.Dim, Sequence[sl.Dim]]) -> sl.Tensor:
    """``y`` in the order of ``x``, some of whose dims have been replaced."""
    order = tuple(new for old in x.dims for new in changes.get(old, [old]))
    return y if order == y.dims else y.copy_transpose(order)


def with_features(x: sl.Tensor, dim: sl.Dim | None) -> sl.Tensor:
    """``x`` with another feature dim."""
    if x.feature_dim != dim:
        x = x.copy()
        x.feature_dim = dim
    return x


def renamed(x: sl.Tensor, old: sl.Dim, new: sl.Dim) -> sl.Tensor:
    """``x`` with another dim for an axis. A dynamic one is cut or filled up to the width of ``new``."""
    return x if old == new else sl.replace_dim(x, in_dim=old, out_dim=new)[0]


def whole(x: sl.Tensor, dim: sl.Dim) -> tuple[sl.Tensor, sl.Dim]:
    """``x`` with a dim in place of ``dim`` for which the padding is real, so that no op hides it."""
    full = sl.Dim(dim.get_dim_value_tensor(), name=dim.name)
    full.record_width(dim.width)
    return renamed(x, dim, full), full


def positions_in(dim: sl.Dim, like: sl.Tensor) -> sl.Tensor:
    """0, 1, 2 and so on along ``dim``, as numbers and not as labels, on the device of ``like``."""
    return sl.set_sparse_dim(sl.range_over_dim(dim, device=like.device), None)
