"""A RETURNN config as seqloom's engine takes it, with RETURNN's defaults."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import seqloom_engine.config.config as native
from returnn._behavior import check_version, choice
from returnn._missing import NO_TENSORFLOW_CODE
from returnn._switches import OPTIONS, current_switches
from returnn.config import Config, global_config_ctx, load_source, parsed_value
from returnn.util import NumbersDict
from seqloom.switches import set_switch_source
from seqloom_engine.config.source import Source

_NATIVE_ONLY = frozenset({"check_data", "compile", "distributed", "mixed_precision", "num_workers", "trace"})
"""Options that RETURNN lacks. A config that was written for it may use these names for variables of its own."""
_TENSORFLOW_MODULES = frozenset({"tensorflow", "Pretrain", "TFCompat", "TFNetwork", "TFNetworkLayer", "TFUtil"})
"""With the names that RETURNN's own modules had before it became a package."""


class EngineConfig(native.Config):
    """Wraps a :class:`returnn.config.Config`, or makes one around ``values``."""

    _other_options = frozenset({*OPTIONS, "config", "tf_log_memory_usage"})

    def __init__(self, values: Config | dict[str, Any] | None = None):
        self._config = values if isinstance(values, Config) else Config()
        if isinstance(values, dict):
            self._config.typed_dict = values
        super().__init__(self._config.typed_dict)

    @property
    def _as_argument(self) -> Config:
        return self._config

    def _run(self, sources: Sequence[Source], overrides: Mapping[str, str]) -> None:
        for key, text in overrides.items():
            self._config.add_line(key, text)
        for source in sources:
            try:
                load_source(self._config, source)
            except ModuleNotFoundError as error:
                if (error.name or "").partition(".")[0] in _TENSORFLOW_MODULES:
                    error.add_note(NO_TENSORFLOW_CODE)
                raise
        for key, text in overrides.items():
            self._config.add_line(key, text)

    def _own_entries(self) -> dict[str, Any]:
        given = {key: parsed_value(self._config, key) for key in self._config.dict} | self.values
        for key, value in list(given.items()):
            if self._is_own_variable(key, value):
                del given[key]
            elif key == "chunking" and isinstance(value, tuple | list):
                given[key] = tuple(map(_plain_numbers, value))
            else:
                given[key] = _plain_numbers(value)
        if given.get("behavior_version") is not None:
            check_version(self._config.int("behavior_version", None))
        entries = {"learning_rate": 1.0, "num_workers": 1, **given}
        if given.get("network") is None or given.get("get_model") is not None:  # Otherwise the plugin chooses.
            backend = given.get("backend") or ("tensorflow" if given.get("use_tensorflow") else "torch")
            entries["backend"] = "tensorflow" if backend == "tensorflow-net-dict" else backend
        elif choice.fixed is not None:
            entries["behavior_version"] = choice.fixed
        if "epoch" in self._config.dict:
            entries.setdefault("load_epoch", given["epoch"])
        if given.get("torch_amp"):
            entries.setdefault("grad_scaler", {})
        if isinstance(distributed := given.get("torch_distributed"), Mapping):
            defaults = {"joint_batch": False, "dataset_distribution": "random_seed_offset"}
            entries["torch_distributed"] = {**defaults, **distributed}
        return entries

    def _is_own_variable(self, key: str, value: Any) -> bool:
        """Whether the config means something else by the name of one of seqloom's options."""
        if key == "packing":
            return not isinstance(value, bool | str)  # The rule of the switches.
        return key in _NATIVE_ONLY and (key in self._helper_names or isinstance(value, ModuleType))

    @contextmanager
    def activated(self) -> Iterator[None]:
        previous = set_switch_source(current_switches)
        try:
            with global_config_ctx(self._config):
                yield
        finally:
            set_switch_source(previous)


def _plain_numbers(value: Any) -> Any:
    return (value.dict or value.value) if isinstance(value, NumbersDict) else value
