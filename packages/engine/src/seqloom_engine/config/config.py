"""A config as a whole, and the choice between native configs and RETURNN's."""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from seqloom.errors import ConfigError
from seqloom.plugins import call_hook, hookspec
from seqloom.switches import Switches, set_switch_source
from seqloom.training.group import seqloom_before_config
from seqloom_engine.config.source import Source, literal_or_text, make_importable, override_value
from seqloom_engine.plugins import Translator, config_translators

RETURNN_KEYS = frozenset({"behavior_version", "network"})


class Config:
    """A native config. ``values`` is one live dict, and the globals of the config's files."""

    other_options: ClassVar[frozenset[str]] = frozenset({"packing"})
    """The options that this class reads itself, or that mean nothing any more."""

    def __init__(self, values: dict[str, Any] | None = None):
        self.values = {} if values is None else values
        self.helper_names: set[str] = set()
        """The names that the config's own code reads. They are no typos, however they are spelt."""
        self._translators: dict[str, Translator] = {}

    def load(self, sources: Sequence[Source], overrides: Mapping[str, str]) -> None:
        """Run the files in order. The overrides apply before, so that the files can read them, and again after."""
        for prepare in call_hook(seqloom_before_config).values():
            prepare()
        self.run(sources, overrides)
        names = (node for source in sources for node in _nodes(source) if isinstance(node, ast.Name))
        self.helper_names.update(name.id for name in names if isinstance(name.ctx, ast.Load))

    def run(self, sources: Sequence[Source], overrides: Mapping[str, str]) -> None:
        early = {key: literal_or_text(text) for key, text in overrides.items()}
        self.values.update(early)
        for source in sources:
            make_importable(Path(source.filename).resolve().parent)
            source.run(self.values, "__seqloom_config__")
        for key, text in overrides.items():
            if self.values.get(key) is not early[key]:
                self.values[key] = override_value(key, text, self.values)

    def entries(self) -> dict[str, Any]:
        """What the engine reads: :meth:`own_entries`, translated by the plugin that defines the model, if any."""
        entries = self.own_entries()
        if entries.get("get_model") is None:
            for option, make_translator in config_translators().items():
                if entries.get(option) is not None:
                    if option not in self._translators:
                        self._translators[option] = make_translator()
                    return self._translators[option](entries)
        return entries

    @property
    def translated_options(self) -> frozenset[str]:
        """The options of the plugins that have translated the entries."""
        return frozenset(name for translator in self._translators.values() for name in translator.options)

    def own_entries(self) -> dict[str, Any]:
        """The config's entries, together with the defaults in which its dialect differs from the other."""
        model = self.values.get("model")
        return {"learning_rate_file": f"{model}.learning_rates" if model else None, **self.values}

    def switches(self) -> Switches:
        """How ops and modules behave under this config."""
        return Switches(packing=self.values.get("packing", "auto"))

    @property
    def public(self) -> Any:
        """The object that the config's own functions, and its datasets, know as the config."""
        return self.values

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Put the config in force for everything that runs inside."""
        switches = self.switches()
        previous = set_switch_source(lambda: switches)
        try:
            yield
        finally:
            set_switch_source(previous)


@hookspec
def returnn_config_class() -> type[Config] | None:
    """A plugin hook: the class that reads RETURNN's configs."""


def load_config(paths: str | Path | Sequence[str | Path], overrides: Mapping[str, str] | None = None) -> Config:
    """Run one or more config files. ``overrides`` holds the text of ``++key value`` arguments."""
    sources = [Source.read(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    overrides = overrides or {}
    is_returnn = not RETURNN_KEYS.isdisjoint(overrides) or any(map(_looks_like_returnn, sources))
    had_returnn = "returnn" in sys.modules
    config = _returnn_class()() if is_returnn else Config()
    config.load(sources, overrides)
    # The signs may also be in a module that the config imports.
    if not is_returnn and (RETURNN_KEYS & set(config.values) or ("returnn" in sys.modules and not had_returnn)):
        native, config = config, _returnn_class()(config.values)
        config.helper_names = native.helper_names
    return config


def as_config(config: Config | dict[str, Any]) -> Config:
    """``config`` itself, or the config with these values."""
    if isinstance(config, Config):
        return config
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
