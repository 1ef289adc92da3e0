"""What the layers of all models do alike."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.nn.arguments import require_dims
from seqloom.nn.building import build_part, is_class
from seqloom.nn.module import Module
from seqloom.ops.dropout import dropout, dropout_broadcast_default
from seqloom.tensor import Dim, Tensor, cast
from seqloom.tensor.axes import calling_op
from seqloom.tensor.defaults import set_default_device_ctx
from seqloom.util import NotSpecified

DEFAULT_MODEL_DIM = Dim(512, name="model")


class Block(Module):
    """A module with dropout whose mask by default covers the features, and is shared over batch and time."""

    def __init__(self, out_dim: Dim, dropout: float) -> None:
        require_dims(out_dim=out_dim)
        self.out_dim, self.dropout, self.dropout_broadcast = out_dim, dropout, dropout_broadcast_default()

    def _drop(self, x: Tensor, features: Dim | None = None, rate: float | None = None) -> Tensor:
        rate = self.dropout if rate is None else rate
        return dropout(x, rate, axis=self.dropout_broadcast and (features or self.out_dim)) if rate else x


def make_norm(norm: Any, out_dim: Dim) -> Any:
    """A norm over ``out_dim``, from a class, a module or a dict."""
    return build_part(norm, out_dim)


def specified(**options: Any) -> dict[str, Any]:
    """The options that were given."""
    return {name: value for name, value in options.items() if value is not NotSpecified}


def make_layers(
    layer: Any, layer_opts: Mapping[str, Any] | None, count: int, sequential: Callable[..., Any], **options: Any
) -> Any:
    """``count`` independently initialised copies of a layer. The user's ``layer_opts`` win over ``options``."""
    if count < 0:
        raise ArgumentError(f"{calling_op()} needs num_layers from 0 up, but got {count}.")
    first = build_part(layer, **specified(**{**options, **(layer_opts or {})}))
    return sequential(first if i == 0 else copy.deepcopy(first) for i in range(count))


def make_pos_enc(pos_enc: Any, feat_dim: Dim) -> Any:
    """What encodes positions as ``feat_dim``, from a function, a class, a module, a dict or None."""
    if pos_enc is None or isinstance(pos_enc, Module):
        return pos_enc
    if callable(pos_enc) and not is_class(pos_enc):
        return functools.partial(pos_enc, feat_dim=feat_dim)
    return build_part(pos_enc, feat_dim=feat_dim)


def add_positions(x: Tensor, pos_enc: Any, **where: Any) -> Tensor:
    """Add what ``make_pos_enc`` has made, if anything."""
    if pos_enc is None:
        return x
    with set_default_device_ctx(x.device):
        return x + cast(pos_enc(**where), x.dtype)


def attend_to_itself(self_att: Any, x: Tensor, spatial_dim: Dim) -> Tensor:
    """Self-attention in an encoder. A causal one also gives its state, which is dropped."""
    result = self_att(x, axis=spatial_dim)
    attended: Tensor = result[0] if isinstance(result, tuple) else result
    return attended


def self_att_options(dim: Dim, num_heads: int | Dim, att_dropout: float) -> dict[str, Any]:
    """The arguments of a self-attention that keeps the model's dim."""
    dims = dict.fromkeys(("in_dim", "proj_dim", "key_dim_total", "value_dim_total"), dim)
    return {**dims, "num_heads": num_heads, "att_dropout": att_dropout}
