"""``rec`` layers with an LSTM as their unit."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import seqloom as sl
from seqloom.errors import ConfigError, DimError
from seqloom_netdict.axes import Axes, batch_of
from seqloom_netdict.builtin_layer import BuiltinLayer, borrowed
from seqloom_netdict.errors import NO_LOOPS, WrongValueError
from seqloom_netdict.initializers import GLOROT, Initializer
from seqloom_netdict.layers.basic import input_dim, project
from seqloom_netdict.registry import register_layer

_NATIVE = ("nativelstm2", "lstm", "lstmp", "lstmblock", "lstmblockfused")
_TF_CELLS = {"basiclstm": "basic_lstm_cell", "standardlstm": "lstm_cell"}


def _unit(value: Any) -> str:
    if isinstance(value, Mapping):
        raise ConfigError(NO_LOOPS)
    if str(value).lower() not in (*_NATIVE, *_TF_CELLS):
        raise WrongValueError(f"one of {', '.join([*_NATIVE, *_TF_CELLS])}, in any case")
    return str(value).lower()


def _check(options: Mapping[str, Any]) -> list[str]:
    unit, given = options["unit"], options.get("unit_opts") or {}
    known = "forget_bias" if unit in _TF_CELLS else "rec_weight_dropout"
    faults = [f"unit_opts[{name!r}] is not supported for this unit" for name in given if name != known and given[name]]
    if unit in _TF_CELLS and not options.get("input_projection", True):
        faults.append("input_projection=False is not supported for this unit")
    return faults


@register_layer("rec", check=_check)
def rec(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    unit: Annotated[str, _unit],
    unit_opts: Mapping[str, Any] | None = None,
    direction: Literal[1, -1] | None = None,
    input_projection: bool = True,
    initial_state: Literal[0, "zeros"] | None = None,
    axis: Axes = "T",
    forward_weights_init: Initializer | None = None,
    recurrent_weights_init: Initializer | None = None,
    bias_init: Initializer = 0.0,
) -> sl.Tensor:
    time, in_dim, out_dim, options = layer.axis(x, axis), input_dim(x), layer.out_dim(), unit_opts or {}
    layer.looks_along(time)
    gates = sl.Dim(4 * out_dim.width, name=f"{layer.name}:gates")
    # Without its own, the recurrent part starts like the forward one. TensorFlow's cells hold both in one matrix.
    recurrent_init = next(init for init in (recurrent_weights_init, forward_weights_init, GLOROT) if init is not None)
    weight: sl.Tensor | None = None
    bias: sl.Tensor | None = None
    if unit in _TF_CELLS:
        order, cell, rows = "igfo", f"rec/{_TF_CELLS[unit]}", layer.dim(in_dim.width + out_dim.width)
        kernel = layer.parameter(f"{cell}/kernel", [rows, gates], recurrent_init)
        weight, recurrent = sl.split(kernel, axis=rows, out_dims=[in_dim, out_dim])
        forgetting = sl.cast(sl.range_over_dim(gates, device=kernel.device) // out_dim.width == 2, kernel.dtype)
        bias = layer.parameter(f"{cell}/bias", [gates]) + forgetting * options.get("forget_bias", 1.0)
    else:
        order, forward_init = "gifo", GLOROT if forward_weights_init is None else forward_weights_init
        recurrent = layer.parameter("rec/W_re", [out_dim, gates], recurrent_init)
        recurrent = sl.dropout(recurrent, options.get("rec_weight_dropout") or 0.0)
        if input_projection:
            weight = layer.parameter("rec/W", [in_dim, gates], forward_init)
            bias = layer.parameter("rec/b", [gates], bias_init)
        elif x.sparse or in_dim.width != gates.width:
            raise DimError(f"without input_projection it needs {gates.width} features, but its input is {x}")
    if weight is not None and x.sparse and in_dim.width > gates.width:
        x, weight, in_dim = project(x, weight, None, gates), None, gates
    elif x.sparse:
        x = sl.one_hot(x)
    if weight is None:  # The fused kernel always projects its input.
        rows = layer.dim(gates.width)
        x, in_dim = sl.replace_dim(x, in_dim=in_dim, out_dim=rows)
        weight = sl.cast(
            sl.one_hot(sl.set_sparse_dim(sl.range_over_dim(rows, device=x.device), gates)), recurrent.dtype
        )

    def reordered(weights: sl.Tensor) -> sl.Tensor:
        """``sl.LSTM`` has the gates first, in the order i, f, g, o."""
        block = layer.dim(out_dim.width)
        blocks = dict(zip(order, sl.split(weights, axis=gates, out_dims=[block] * 4), strict=True))
        joined, _ = sl.concat(*((blocks[letter], block) for letter in "ifgo"), out_dim=gates)
        return joined.copy_transpose([gates, *joined.remaining_dims(gates)])

    lstm = borrowed(
        sl.LSTM,
        in_dim=in_dim,
        out_dim=out_dim,
        ff_weight=reordered(weight),
        rec_weight=reordered(recurrent),
        bias=None if bias is None else reordered(bias),
    )
    others = batch_of(x) + x.remaining_dims([*batch_of(x), time, in_dim])
    x = sl.reverse_sequence(x, axis=time) if direction == -1 else x
    y, _ = lstm(x, state=lstm.default_initial_state(batch_dims=others), spatial_dim=time)
    if direction == -1:
        y = sl.reverse_sequence(y, axis=time)
        y = y.copy_masked(0, dims=[time]) if layer.padding_matters else y
    return y.copy_transpose([time, *others, out_dim])
