"""Layers that compute with several sources, which are broadcast against each other."""

import functools
from collections.abc import Mapping
from typing import Any, Literal

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.activations import Activation, Output, activate
from seqloom_netdict.axes import features_of, with_features
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.expressions import Code
from seqloom_netdict.registry import register_layer
from seqloom_netdict.tf_math import Frame, StandIn

Kind = Literal[
    "eval",
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "average",
    "maximum",
    "minimum",
    "squared_difference",
    "logical_and",
    "logical_or",
]


def _check(options: Mapping[str, Any]) -> list[str]:
    code = options.get("eval")
    if (code is not None) != (options.get("kind", "eval") == "eval"):
        return ["the option 'eval' and the kind 'eval' go together"]
    unknown = [] if code is None else code.unknown_names(options.get("eval_locals") or {})
    return [f"eval uses {name!r}, which is not among its eval_locals" for name in unknown]


@register_layer("combine", "eval", check=_check)
def combine(
    layer: BuiltinLayer,
    *sources: sl.Tensor,
    kind: Kind = "eval",
    eval: Code | None = None,
    eval_locals: Mapping[str, Any] | None = None,
    activation: Activation = None,
    with_bias: bool = False,
    allow_broadcast_all_sources: bool | None = None,
) -> Output:
    operands, dims = layer.matcher(allow_broadcast_all_sources).aligned(sources)
    if eval is not None:

        def source(i: int, auto_convert: bool = True, as_data: bool = False) -> sl.Tensor:
            if not -len(operands) <= i < len(operands):
                raise ConfigError(f"eval uses source({i}), but there are {len(operands)} sources")
            return operands[i]

        x = sl.convert_to_tensor(eval(source, StandIn(Frame(layer, dims)), eval_locals or {}))
    else:
        name = "add" if kind == "average" else kind
        x = functools.reduce(lambda a, b: sl.combine_bc(a, name, b), operands)
        x = x / len(operands) if kind == "average" else x
    if set(x.dims) <= set(dims):  # Otherwise a function has made axes of its own.
        features = [dim for dim in dims if any(dim == operand.feature_dim for operand in operands)][-1:]
        kept = {dim: dim if dim in x.dims else layer.dim(1) for dim in dims}
        x = sl.expand_dims(x, [dim for dim in kept.values() if dim not in x.dims]).copy_transpose(list(kept.values()))
        x = with_features(x, kept[features[0]] if features and not x.sparse else None)
    return activate(x + layer.parameter("b", [features_of(x)]) if with_bias else x, activation)
