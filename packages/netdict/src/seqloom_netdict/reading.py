"""Reading the dict of one layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from seqloom.errors import ConfigError
from seqloom_netdict.common_options import Common, Dropout
from seqloom_netdict.errors import NO_LOOPS, with_hint
from seqloom_netdict.layers.normalization import batch_norm
from seqloom_netdict.losses import LOSSES, LossOptions
from seqloom_netdict.node import Loss, Node
from seqloom_netdict.registry import LAYER_CLASSES
from seqloom_netdict.schema import option_names, read_options

_LOOP_CLASSES = (
    "choice compare decide dot generic_attention length masked_computation range range_in_axis reduce_out rnn_cell "
    "shift_axis slice_nd softmax_over_spatial switch unmask"
)
# These place or print things, or act only inside a loop.
_WITHOUT_EFFECT = ("class", "from", "param_device", "collocate_with", "initial_output", "debug_print_layer_output")
_OFF_IF_FALSE = (
    "dropout",
    "darc1",
    "spatial_smoothing",
    "param_variational_noise",
    "param_dropout",
    "need_last",
    "encapsulate",
)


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
    options = _Options({option: value for option, value in spec.items() if _has_effect(option, value)}, [])
    kind, faults = str(spec.get("class")), options.faults
    node = Node(name=name, scope=scope, layer_class=LAYER_CLASSES.get(kind), common=Common(**options.take(Common)))
    try:
        node.sources = source_names(spec)
    except ConfigError as error:
        faults.append(str(error))
    if (layer_class := node.layer_class) is None:
        faults.append(_why_unknown(kind) if "class" in spec else "it has no class")
    else:
        if layer_class.takes == "joined":
            node.dropout = Dropout(**options.take(Dropout))
        if layer_class.takes == "nothing" or kind == "subnetwork":  # The graph hands a subnetwork's sources inside.
            node.sources, node.dropout = [], Dropout()
        elif not node.sources and not faults:
            faults.append("it needs a source")
        node.options = options.take_all(layer_class.function)
        if layer_class.check is not None and not faults:
            faults += layer_class.check(node.options)
    if given := node.common.batch_norm:
        settings = dict(given) if isinstance(given, Mapping) else {}
        node.batch_norm = _Options(settings, faults, "in batch_norm, ").take_all(batch_norm)
    if node.common.loss:
        node.loss = _read_loss(node.common, faults)
    return node, faults


@dataclass
class _Options:
    """Options that are handed out to the functions which take them."""

    left: dict[str, Any]
    faults: list[str]
    where: str = ""

    def take(self, function: Callable[..., Any]) -> dict[str, Any]:
        return self._read(function, {key: self.left.pop(key) for key in option_names(function) if key in self.left})

    def take_all(self, function: Callable[..., Any]) -> dict[str, Any]:
        known = option_names(function)
        return self._read(function, {k: v for k, v in self.left.items() if k in known or k not in _OFF_IF_FALSE or v})

    def _read(self, function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
        values, problems = read_options(function, given)
        self.faults.extend(self.where + problem for problem in problems)
        return values


def _has_effect(option: str, value: Any) -> bool:
    return option not in _WITHOUT_EFFECT and (option, value) != ("mask", "dropout")


def _why_unknown(kind: str) -> str:
    if kind in _LOOP_CLASSES.split():
        return f"the class {kind!r} cannot be built: {NO_LOOPS}"
    return with_hint(f"the class {kind!r} is not supported", kind, LAYER_CLASSES)


def _read_loss(common: Common, faults: list[str]) -> Loss | None:
    if common.loss not in LOSSES:
        faults.append(f"the loss {common.loss!r} is not supported, only {', '.join(LOSSES)}")
        return None
    options, function = _Options(dict(common.loss_opts or {}), faults, "in loss_opts, "), LOSSES[common.loss]
    shared = LossOptions(**options.take(LossOptions))
    if common.loss_scale not in (None, 1) and shared.scale not in (None, common.loss_scale):
        faults.append("loss_scale and the scale in loss_opts contradict each other")
    scale = next(value for value in (shared.scale, common.loss_scale, 1.0) if value is not None)
    return Loss(function, options.take_all(function), scale, shared.use_normalized_loss)
