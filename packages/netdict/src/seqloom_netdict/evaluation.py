"""Computing layers, with what their common options add before and after the class's own function."""

from collections.abc import Mapping

import seqloom as sl
from seqloom.errors import ConfigError, DimError
from seqloom_netdict.activations import Output, Softmax
from seqloom_netdict.axes import batch_of, features_of, time_of, with_features
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.call import Call
from seqloom_netdict.common_options import Common, Dropout
from seqloom_netdict.layers.normalization import batch_norm
from seqloom_netdict.losses import count_frames
from seqloom_netdict.node import DATA, Node
from seqloom_netdict.schema import Reference
from seqloom_netdict.value import Value


class Evaluation:
    """The outputs of one call's layers so far."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._values: dict[str, Value] = {}
        self._joined: dict[str, dict[str, sl.Tensor]] = {}
        """By the first source. Layers with equal sources and dropout share the result, and so the mask."""

    def __contains__(self, name: str) -> bool:
        return name in self._values or name.startswith(DATA)

    def __getitem__(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = Value(_with_default_features(self._call.data[name.removeprefix(DATA)]))
        return self._values[name]

    def forget(self, name: str) -> None:
        """Let go of an output that no further layer needs."""
        self._values.pop(name, None)
        self._joined.pop(name, None)

    def compute(self, node: Node) -> None:
        """Compute a layer, after those that it needs."""
        assert node.layer_class is not None
        if self._call.model is None and node.sized_by is not None:  # Later calls may lack the target.
            size = self[node.sized_by].tensor.dim
            self._call.facts.target_sizes[node.name] = size and size + (node.common.loss == "ctc")
        layer, takes = BuiltinLayer(node, self._call), node.layer_class.takes
        inputs = [self._input(layer, node)] if takes == "joined" else [self[name].tensor for name in node.sources]
        options = {k: self[v.name].tensor if isinstance(v, Reference) else v for k, v in node.options.items()}
        output = node.layer_class.function(layer, *inputs, **options)
        if not isinstance(output, Output):
            raise ConfigError(f"its class must return a seqloom Tensor, not {type(output).__name__}")
        if isinstance(output, Softmax):
            value = Value(None, _as_declared(layer, output.logits, node.common))
        else:
            passed_on = (self[name].logits for name in node.sources if self[name].tensor is output)
            value = Value(_as_declared(layer, output, node.common), next(passed_on, None))
        if node.batch_norm is not None:  # The logits stay, so a loss on them skips the norm, as in RETURNN.
            value = Value(batch_norm(layer, value.tensor, **node.batch_norm), value.logits)
        self._values[node.name] = value

    def loss(self, node: Node) -> tuple[sl.Tensor | None, sl.Tensor | None, sl.Tensor]:
        """The loss of a layer, its errors, and the count that they are divided by."""
        assert node.loss is not None
        output, target = self[node.name], None if node.target is None else self[node.target].tensor
        loss, errors = node.loss.function(BuiltinLayer(node, self._call), output, target, **node.loss.options)
        return loss, errors, count_frames(output.tensor if target is None else target)

    def _input(self, layer: BuiltinLayer, node: Node) -> sl.Tensor:
        in_dim, dropout = node.common.in_dim, node.dropout
        if len(node.sources) == 1 and not dropout.dropout and in_dim is None:
            return self[node.sources[0]].tensor
        shared, key = self._joined.setdefault(node.sources[0], {}), repr((node.sources, id(in_dim), dropout))
        if key not in shared:
            sources = [self[name].tensor for name in node.sources]
            if in_dim is not None and len(sources) == 1 and not sources[0].sparse:
                sources = [with_features(sources[0], layer.axis(sources[0], in_dim))]
            x = sources[0] if len(sources) == 1 else _join(layer, sources)
            shared[key] = _drop(layer, x, dropout) if dropout.dropout else x
        return shared[key]


def _join(layer: BuiltinLayer, sources: list[sl.Tensor]) -> sl.Tensor:
    sources, dims = layer.matcher().aligned(sources, joining=True)
    x, _ = sl.concat(*((x, features_of(x)) for x in sources), allow_broadcast=True)
    (features,) = x.remaining_dims(dims)
    return with_features(x.copy_transpose([*dims, features]), features)


def _drop(layer: BuiltinLayer, x: sl.Tensor, options: Dropout) -> sl.Tensor:
    shape, features = options.dropout_noise_shape, features_of(x)
    if options.dropout_axis is not None:
        axes = layer.axes(x, options.dropout_axis)
    elif isinstance(shape, Mapping):
        sizes = {dim: shape.get("*", None if dim == features else 1) for dim in x.dims}
        sizes |= {dim: size for axis, size in shape.items() if axis != "*" for dim in layer.axes(x, axis)}
        axes = [dim for dim, size in sizes.items() if size != 1]
    elif shape is not None:
        if len(shape) != len(x.dims):
            raise ConfigError(f"dropout_noise_shape={shape} does not have an entry for each axis of {x}")
        axes = [dim for dim, size in zip(x.dims, shape, strict=True) if size != 1]
    else:
        axes = [features]
    full = len(axes) == len(x.dims)
    return sl.dropout(x, options.dropout, axis=None if full else axes, on_forward=options.dropout_on_forward)


def _with_default_features(x: sl.Tensor) -> sl.Tensor:
    if x.feature_dim is not None or x.sparse:
        return x
    return with_features(x, next((dim for dim in reversed(x.dims) if dim.is_static()), None))


def _as_declared(layer: BuiltinLayer, x: sl.Tensor, common: Common) -> sl.Tensor:
    """Apply the options that describe an output, and in the trial see that it fits them."""
    declared = common.out_type or {}
    for key, dims in (("time_dim_axis", time_of), ("batch_dim_axis", batch_of)):
        if isinstance(axis := declared.get(key), int) and dims(x):
            x = x.copy_move_axis(x.dims.index(dims(x)[0]), axis)
    if isinstance(axis := declared.get("feature_dim_axis"), int):
        x = with_features(x, x.dims[axis])
    if declared.get("sparse") and not sl.is_float_dtype(x.dtype) and common.size not in (None, x.sparse and x.dim):
        x = sl.set_sparse_dim(with_features(x, None), layer.out_dim())
    x = _with_default_features(x)
    if layer.is_trial:
        _check_declaration(x, common)
    if common.out_dim in (None, *x.dims) or x.feature_dim is None or x.feature_dim.dimension != common.size:
        return x
    return layer.named(x, x.feature_dim, common.out_dim)


def _check_declaration(x: sl.Tensor, common: Common) -> None:
    actual = {
        "dim": x.dim,
        "dtype": x.dtype,
        "sparse": x.sparse,
        "shape": tuple(dim.dimension for dim in x.remaining_dims(batch_of(x))),
        "batch_dim_axis": next(map(x.dims.index, batch_of(x)), None),
        "time_dim_axis": next(map(x.dims.index, time_of(x)), None),
    }
    wanted = dict(common.out_type or {})
    if common.size is not None and common.out_dim not in x.dims:
        wanted["dim"] = common.size
    for key, value in wanted.items():
        if key in actual and actual[key] != (tuple(value) if key == "shape" else value):
            raise DimError(f"its options ask for {key}={value!r}, but its output is {x}")
