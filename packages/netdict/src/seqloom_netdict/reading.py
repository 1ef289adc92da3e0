"""Reading the dict of one layer."""

from collections.abc import Mapping
from typing import Any

from seqloom.errors import ConfigError, did_you_mean
from seqloom_netdict.errors import NO_LOOPS
from seqloom_netdict.layers.normalization import batch_norm
from seqloom_netdict.losses import LOSSES, LossOptions
from seqloom_netdict.node import Common, Dropout, Loss, Node
from seqloom_netdict.registry import LAYER_CLASSES
from seqloom_netdict.schema import option_names, read_options

_TIER_2_CLASSES = (
    "choice compare decide dot generic_attention length masked_computation range range_in_axis reduce_out rnn_cell "
    "shift_axis slice_nd softmax_over_spatial switch unmask"
)
# These place or print things, or act only inside a loop.
_WITHOUT_EFFECT = ("class", "from", "param_device", "collocate_with", "initial_output", "debug_print_layer_output")
_OFF_IF_FALSE = ("darc1", "spatial_smoothing", "param_variational_noise", "param_dropout", "need_last", "encapsulate")


def source_names(spec: Mapping[str, Any]) -> list[str]:
    """The option ``from`` as a list."""
    sources = spec.get("from", "data")
    if isinstance(sources, str):
        return [sources]
    if not isinstance(sources or (), list | tuple) or not all(isinstance(source, str) for source in sources or ()):
        raise ConfigError(f"from must be a name or a list of names, not {sources!r:.100}")
    return list(sources or ())


def read_layer(name: str, scope: str, spec: Mapping[str, Any]) -> tuple[Node, list[str]]:
    """The layer, whose sources still have the names that it gives them, and what is wrong with it."""
    kind, faults = str(spec.get("class")), []
    rest = {
        option: value
        for option, value in spec.items()
        if option not in _WITHOUT_EFFECT
        and (option not in _OFF_IF_FALSE or value)
        and (option, value) != ("mask", "dropout")
    }

    def read(function: Any, options: Mapping[str, Any], where: str = "") -> dict[str, Any]:
        values, problems = read_options(function, options)
        faults.extend(where + problem for problem in problems)
        return values

    def take(options: dict[str, Any], function: Any, where: str = "") -> dict[str, Any]:
        return read(function, {key: options.pop(key) for key in option_names(function) if key in options}, where)

    node = Node(name=name, scope=scope, layer_class=LAYER_CLASSES.get(kind), common=Common(**take(rest, Common)))
    common, layer_class = node.common, node.layer_class
    try:
        node.sources = source_names(spec)
    except ConfigError as error:
        faults.append(str(error))
    if layer_class is None:
        reason = f": {NO_LOOPS}" if kind in _TIER_2_CLASSES.split() else f".{did_you_mean(kind, LAYER_CLASSES)}"
        faults.append(
            f"the class {kind!r} is not supported{reason.removesuffix('.')}" if "class" in spec else "it has no class"
        )
    else:
        if layer_class.takes == "joined":
            node.dropout = Dropout(**take(rest, Dropout))
        if layer_class.takes == "nothing" or kind == "subnetwork":
            node.sources, node.dropout = [], Dropout()
        elif not node.sources and not faults:
            faults.append("it needs a source")
        if not rest.get("dropout"):
            rest.pop("dropout", None)
        node.options = read(layer_class.function, rest)
        faults += layer_class.check(node.options) if layer_class.check is not None and not faults else []
    if common.batch_norm:
        options = common.batch_norm if isinstance(common.batch_norm, Mapping) else {}
        node.batch_norm = read(batch_norm, options, "in batch_norm, ")
    if common.loss in LOSSES:
        options, where = dict(common.loss_opts or {}), "in loss_opts, "
        shared = LossOptions(**take(options, LossOptions, where))
        if common.loss_scale not in (None, 1) and shared.scale not in (None, common.loss_scale):
            faults.append("loss_scale and the scale in loss_opts contradict each other")
        scale = next(value for value in (shared.scale, common.loss_scale, 1.0) if value is not None)
        function = LOSSES[common.loss]
        node.loss = Loss(function, read(function, options, where), scale, shared.use_normalized_loss)
    elif common.loss:
        faults.append(f"the loss {common.loss!r} is not supported, only {', '.join(LOSSES)}")
    return node, faults
