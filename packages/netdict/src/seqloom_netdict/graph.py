"""Reading a ``network`` dict: which layers are needed, in which order, and what is wrong with them."""

import graphlib
import re
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.errors import NO_LOOPS, with_hint
from seqloom_netdict.node import DATA, Node
from seqloom_netdict.reading import read_layer, source_names
from seqloom_netdict.schema import Reference

MAX_DEPTH = 32
MAX_LAYERS = 50_000


@dataclass
class _Scope:
    """The network or a subnetwork."""

    layers: Mapping[str, Any]
    prefix: str = ""
    parent: "_Scope | None" = None
    spec: Mapping[str, Any] = field(default_factory=dict)
    """The dict of the subnetwork's own layer."""
    keys: str = ""
    trainable: bool = True
    depth: int = 0

    def key_of(self, name: str, spec: Mapping[str, Any]) -> str:
        own = spec.get("name_scope")
        own = own if isinstance(own, str) else re.sub(r"""[ \-:+*&,'"(){}]""", "__", name)
        return "/".join(filter(None, ("" if own.startswith("/") else self.keys, own.lstrip("/"))))


class Graph:
    """The needed layers of a network, with those of its subnetworks in line. Nothing here recurses over layers."""

    def __init__(
        self,
        network: Mapping[str, Any],
        data_keys: Collection[str],
        outputs: Iterable[str],
        default_input: str,
        default_target: str,
    ) -> None:
        if not _holds_layers(network):
            raise ConfigError("network must be a dict from the layers' names to their options.")
        self.problems: list[tuple[str, str]] = []
        self.declared_dims: set[sl.Dim] = set()
        self._data_keys, self._default_input, self._default_target = data_keys, default_input, default_target
        self._root = _Scope(network)
        self._scopes: dict[str, _Scope] = {}
        self._registered = {
            key: name
            for name, spec in network.items()
            if isinstance(spec, Mapping) and isinstance(key := spec.get("register_as_extern_data"), str)
        }
        self._waiting: deque[tuple[_Scope, str, Any]] = deque()
        self._seen: set[str] = set()
        if network.get("#config"):
            self.problems.append(("#config", "a network cannot change the config. Set these options there"))
        self._add_roots(self._root)
        self.outputs = {
            name: found
            for name in outputs
            if (name != "output" or name in network) and (found := self._resolve(self._root, name, name))
        }
        """The full names of the layers that were asked for."""
        nodes = {}
        while self._waiting:
            if len(self._seen) > MAX_LAYERS:
                raise ConfigError(f"the network has more than {MAX_LAYERS} layers, counting those of its subnetworks.")
            node = self._read(*self._waiting.popleft())
            nodes[node.name] = node
        if not nodes and not self.problems:
            self.problems.append(("output", "there is no such layer, and none has a loss"))
        self.nodes = {name: nodes[name] for name in self._ordered(nodes) if name in nodes}
        """Each comes after those that it needs."""

    def _add_roots(self, scope: _Scope) -> None:
        for name, spec in scope.layers.items():
            options = spec if isinstance(spec, Mapping) else {}
            wanted = name == "output" or any(map(options.get, ("loss", "is_output_layer", "register_as_extern_data")))
            if wanted and not options.get("only_on_search"):
                self._need(scope, name, spec)

    def _need(self, scope: _Scope, name: str, spec: Any) -> str:
        if scope.prefix + name not in self._seen:
            self._seen.add(scope.prefix + name)
            self._waiting.append((scope, name, spec))
        return scope.prefix + name

    def _inner(self, scope: _Scope, name: str) -> _Scope:
        """The scope of a subnetwork. Whoever needs a part of one needs its output and its losses too."""
        prefix, spec = f"{scope.prefix}{name}/", scope.layers[name]
        if prefix not in self._scopes:
            layers = spec.get("subnetwork") if isinstance(spec, Mapping) and spec.get("class") == "subnetwork" else None
            if not _holds_layers(layers):
                raise ConfigError(f"{name!r} has no subnetwork: a dict from the layers' names to their options")
            if scope.depth == MAX_DEPTH:
                raise ConfigError(f"subnetworks can be nested at most {MAX_DEPTH} deep")
            trainable = scope.trainable and bool(spec.get("trainable", True))
            inner = _Scope(layers, prefix, scope, spec, scope.key_of(name, spec), trainable, scope.depth + 1)
            self._scopes[prefix] = inner
            self._need(scope, name, spec)
            self._add_roots(inner)
        return self._scopes[prefix]

    def _resolve(self, scope: _Scope, name: str, user: str) -> str:
        """The full name of a source, which is then needed, or "" after noting why there is none."""
        try:
            return self._find(scope, name)
        except ConfigError as error:
            self.problems.append((user, f"{name!r} cannot be found: {error}"))
            return ""

    def _find(self, scope: _Scope, name: str) -> str:
        while name not in scope.layers:
            head, slash, rest = name.partition("/")
            if name.startswith("prev:"):
                raise ConfigError(NO_LOOPS)
            if name.startswith("base:") and scope.parent is not None:
                scope, name = scope.parent, name.removeprefix("base:")
            elif slash and head in scope.layers:
                scope, name = self._inner(scope, head), rest
            elif name != "data" and not name.startswith(DATA):
                raise ConfigError(with_hint("there is no such layer", name, scope.layers))
            elif (parent := scope.parent) is None:
                return self._input(self._default_input if name == "data" else name.removeprefix(DATA))
            elif name in ("data", "data:data"):
                return self._need(scope, "data", _joined_input(scope.spec))
            elif (index := name.removeprefix(DATA)).isdecimal():
                if int(index) >= len(sources := source_names(scope.spec)):
                    raise ConfigError(f"the subnetwork has {len(sources)} sources")
                scope, name = parent, sources[int(index)]
            else:
                scope = parent
        return self._need(scope, name, scope.layers[name])

    def _input(self, key: str) -> str:
        if key in self._registered:
            return self._need(self._root, self._registered[key], self._root.layers[self._registered[key]])
        if key not in self._data_keys:
            raise ConfigError(f"extern_data has no key {key!r}, only {', '.join(map(repr, self._data_keys))}")
        return DATA + key

    def _read(self, scope: _Scope, name: str, spec: Any) -> Node:
        full, count = scope.prefix + name, len(self.problems)
        if not isinstance(spec, Mapping):
            self.problems.append((full, f"it must be a dict of options, not {spec!r:.100}"))
            return Node(name=full, scope="")
        node, faults = read_layer(full, scope.key_of(name, spec), spec)
        self.problems += [(full, fault) for fault in faults]
        self.declared_dims.update(_dims_in(spec.values()))
        common, target = node.common, node.common.target
        if common.register_as_extern_data and scope.parent is not None:
            self.problems.append((full, "register_as_extern_data is not supported inside a subnetwork"))
        if re.match(r"extra(\.[^:]*)?:", name):
            self.problems.append((full, "extra networks are not supported"))
        node.trainable = scope.trainable and common.trainable
        node.sources = [self._resolve(scope, source, full) for source in node.sources]
        if spec.get("class") == "subnetwork" and node.layer_class is not None:
            node.sources = [self._resolve(scope, f"{name}/output", full)]
        node.options = {
            option: replace(value, name=self._resolve(scope, value.name, full))
            if isinstance(value, Reference)
            else value
            for option, value in node.options.items()
        }
        for other in common.extra_deps:
            self._resolve(scope, str(other), full)
        if target is None and common.loss not in (None, "as_is"):
            target = self._default_target
        if target is not None and target.startswith("layer:"):
            node.target = self._resolve(scope, target.removeprefix("layer:"), full)
        elif target is not None:
            node.target = self._resolve(self._root, DATA + target, full)
        if len(self.problems) > count:
            node.layer_class = None
        return node

    def _ordered(self, nodes: Mapping[str, Node]) -> list[str]:
        needs = {name: node.needs_in_trial for name, node in nodes.items()}
        while True:
            try:
                return list(graphlib.TopologicalSorter(needs).static_order())
            except graphlib.CycleError as error:
                cycle = error.args[1]
                shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
                self.problems.append((cycle[0], f"it depends on itself: {' -> '.join(shown)}"))
                for name in cycle[1:]:
                    del needs[name]


def _holds_layers(value: object) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(value, Mapping) and all(isinstance(name, str) for name in value)


def _joined_input(subnetwork: Mapping[str, Any]) -> dict[str, Any]:
    """The layer that ``data`` is inside a subnetwork."""
    sources = source_names(subnetwork)
    sources = sources if subnetwork.get("concat_sources", True) else sources[:1]
    dropout = {option: value for option, value in subnetwork.items() if str(option).startswith("dropout")}
    return {"class": "copy", "from": [f"base:{source}" for source in sources], **dropout}


def _dims_in(values: Iterable[Any]) -> list[sl.Dim]:
    groups = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for group in groups for item in group if isinstance(item, sl.Dim) and item.is_static()]
