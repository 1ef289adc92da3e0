"""A config as a whole, and the choice between native configs and RETURNN's."""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from seqloom.errors import ArgumentError, ConfigError
from seqloom.plugins import call_hook, hookspec
from seqloom.switches import Switches, set_switch_source
from seqloom.training.group import seqloom_before_config
from seqloom_engine.config.advice import advise
from seqloom_engine.config.source import Source, literal_or_text, make_importable, override_value
from seqloom_engine.plugins import ConfigTranslator, config_translators

RETURNN_KEYS = frozenset({"behavior_version", "network"})


class Config:
    """A config whose files have been run. :func:`load_config` makes one, and so does ``Config(dict_of_options)``."""

    # The members with an underscore are for the engine, and for the subclass that reads RETURNN's configs.
    _other_options: ClassVar[frozenset[str]] = frozenset()
    """The options that a subclass reads itself, or that mean nothing any more."""

    def __init__(self, values: dict[str, Any] | None = None):
        self.values = {} if values is None else values
        """The globals of the config's files. It is one live dict, so the config's functions see changes to it."""
        self._helper_names: set[str] = set()
        """The names that the config's own code reads."""
        self._unread_overrides: set[str] = set()
        """The keys of the overrides that its code never mentions."""
        self._translators: dict[str, ConfigTranslator] = {}

    def entries(self) -> dict[str, Any]:
        """What the engine reads: ``values``, with what follows from them, such as a network dict's ``get_model``."""
        entries = self._own_entries()
        if entries.get("get_model") is None:
            for option, make_translator in config_translators().items():
                if entries.get(option) is not None:
                    if option not in self._translators:
                        self._translators[option] = make_translator()
                    return self._translators[option](entries)
        return entries

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Let ops and modules behave as the config says, inside the block. An :class:`Engine` does so by itself."""
        packing = self.values.get("packing")
        switches = Switches() if packing is None else Switches(packing=packing)
        previous = set_switch_source(lambda: switches)
        try:
            yield
        finally:
            set_switch_source(previous)

    def _load(self, sources: Sequence[Source], overrides: Mapping[str, Any]) -> None:
        """Run the files in order. The overrides apply before, so that the files can read them, and again after."""
        for prepare in call_hook(seqloom_before_config).values():
            prepare()
        objects = {key: value for key, value in overrides.items() if not isinstance(value, str)}
        self.values.update(objects)
        self._run(sources, {key: text for key, text in overrides.items() if key not in objects})
        self.values.update(objects)
        nodes = [node for source in sources for node in _nodes(source)]
        self._helper_names.update(x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load))
        quoted = {node.value for node in nodes if isinstance(node, ast.Constant)}  # As in globals().get("size").
        self._unread_overrides = set(overrides) - self._helper_names - quoted

    def _run(self, sources: Sequence[Source], overrides: Mapping[str, str]) -> None:
        early = {key: literal_or_text(text) for key, text in overrides.items()}
        self.values.update(early)
        for source in sources:
            make_importable(Path(source.filename).resolve().parent)
            source.run(self.values, "__seqloom_config__")
        for key, text in overrides.items():
            if self.values.get(key) is not early[key]:
                self.values[key] = override_value(key, text, self.values)

    def _own_entries(self) -> dict[str, Any]:
        """The config's entries, together with the defaults in which its dialect differs from the other."""
        model = self.values.get("model")
        return {"learning_rate_file": f"{model}.learning_rates" if model else None, **self.values}

    def _advice(self) -> Iterator[str]:
        entries = self.entries()
        translated = [name for translator in self._translators.values() for name in translator.options]
        return advise(entries, [*self._other_options, *translated], self._helper_names, self._unread_overrides)

    @property
    def _as_argument(self) -> Any:
        """What ``startup_callback`` gets as the config."""
        return self.values


@hookspec
def returnn_config_class() -> type[Config] | None:
    """A plugin hook: the class that reads RETURNN's configs."""


def load_config(paths: str | Path | Sequence[str | Path], overrides: Mapping[str, Any] | None = None) -> Config:
    """Run one or more config files, each of which adds to those before it.

    ``overrides`` are set before the files run and again after. A string among them is read like that of
    ``++key value``, and any other value is taken as it is.
    """
    sources = [Source.read(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    overrides = overrides or {}
    is_returnn = not RETURNN_KEYS.isdisjoint(overrides) or any(map(_looks_like_returnn, sources))
    had_returnn = "returnn" in sys.modules
    config = _returnn_class()() if is_returnn else Config()
    config._load(sources, overrides)
    # The signs may also be in a module that the config imports.
    if not is_returnn and (RETURNN_KEYS & set(config.values) or ("returnn" in sys.modules and not had_returnn)):
        native, config = config, _returnn_class()(config.values)
        config._helper_names = native._helper_names
    return config


def as_config(config: Config | dict[str, Any]) -> Config:
    """``config`` itself, or the config with these values."""
    if isinstance(config, Config):
        return config
    if not isinstance(config, dict):
        raise ArgumentError(f"Engine takes a dict of options or the result of load_config(path), not {config!r:.100}.")
    return Config(config) if RETURNN_KEYS.isdisjoint(config) else _returnn_class()(config)


def _returnn_class() -> type[Config]:
    classes: list[type[Config]] = list(call_hook(returnn_config_class).values())
    if not classes:
        raise ConfigError(
            "This is a RETURNN config: it imports returnn, or sets behavior_version or network. "
            "Install the seqloom-compat-returnn distribution to run it, and for a network dict seqloom-netdict too."
        )
    return classes[0]


def _looks_like_returnn(source: Source) -> bool:
    for node in _nodes(source):
        match node:
            case ast.ImportFrom(module=str(module), level=0) if module.partition(".")[0] == "returnn":
                return True
            case ast.Import(names=names) if any(alias.name.partition(".")[0] == "returnn" for alias in names):
                return True
            case ast.Module(body=body):
                targets = (target for line in body if isinstance(line, ast.Assign) for target in line.targets)
                if any(isinstance(target, ast.Name) and target.id in RETURNN_KEYS for target in targets):
                    return True
    return False


def _nodes(source: Source) -> Iterator[ast.AST]:
    with suppress(ConfigError):  # Running the file reports that it is not Python, if that is a fault.
        yield from ast.walk(source.tree)
