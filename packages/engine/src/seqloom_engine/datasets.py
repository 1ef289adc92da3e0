"""The datasets that a config describes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqloom.errors import ConfigError, did_you_mean
from seqloom_datasets import Dataset, init_dataset
from seqloom_engine.config.advice import OPTION_NAMES
from seqloom_engine.config.config import Config
from seqloom_engine.config.options import Options
from seqloom_engine.position import TRAIN

FORWARD_DATA = "forward_data"
_EXPRESSION = "config:"
_OFFSET_PER_RANK = 16127


class Datasets:
    """Finds the specs of a config's datasets, and builds them."""

    def __init__(self, config: Config, options: Options):
        self._config, self._options = config, options

    def evaluation(self, dev: Any = None, eval: Any = None) -> dict[str, Any]:
        """The specs of the evaluation sets. A dataset that is passed in takes the place of the config's."""
        if TRAIN in (self._options.eval_datasets or {}):
            raise ConfigError('eval_datasets cannot use the name "train", which the training scores have.')
        return self._evaluation_specs(dev, eval)

    def _evaluation_specs(self, dev: Any = None, eval: Any = None) -> dict[str, Any]:
        options = self._options
        specs = {"dev": options.dev if dev is None else dev, "eval": options.eval if eval is None else eval}
        return {name: spec for name, spec in (specs | dict(options.eval_datasets or {})).items() if spec is not None}

    def find(self, wanted: Any = None) -> tuple[str, Any]:
        """The name and the spec of a dataset that is given by either. None means that of ``forward_data``."""
        is_default = wanted is None or (isinstance(wanted, str) and wanted == FORWARD_DATA)
        wanted = self._options.forward_data if is_default else wanted
        if not isinstance(wanted, str):
            return FORWARD_DATA, wanted
        variables = {key: x for key, x in self._config.values.items() if key not in OPTION_NAMES and _is_spec(x)}
        named = {TRAIN: self._options.train, **variables, **self._evaluation_specs()}
        if named.get(wanted) is not None:
            return wanted, named[wanted]
        if not re.fullmatch(r"[\w-]+", wanted) or Path(wanted).exists():
            return FORWARD_DATA, wanted
        names = [name for name, spec in named.items() if spec is not None and name not in variables]
        names += [] if isinstance(self._options.forward_data, str) else [FORWARD_DATA]
        present = f"It has {', '.join(names) or 'none'}.{did_you_mean(wanted, [*names, *variables])}"
        if is_default:
            raise ConfigError(
                f"There is nothing to forward: forward_data is {wanted!r}, but the config has no such dataset. "
                f"{present} Set forward_data, or choose with --dataset."
            )
        raise ConfigError(f"The config has no dataset {wanted!r}. {present}")

    def usual_ordering(self, name: str) -> str | None:
        """The ``seq_ordering`` that a training gives the dataset of that name, if it has none."""
        if name in (self._options.eval_datasets or {}):
            return None
        return {TRAIN: self._options.batching, "dev": "sorted", "eval": "sorted"}.get(name)

    def build(self, name: str, spec: Any, ordering: str | None = None, *, rank: int = 0) -> Dataset:
        """The dataset, with defaults for its order. Each ``rank`` gets another one."""
        options = self._options
        if options.use_dummy_datasets:
            spec = {"class": "DummyGenericDataset", "data_template": options.extern_data, "num_seqs": 100}
        elif isinstance(spec, str) and spec.startswith(_EXPRESSION):
            spec = self._evaluated(name, spec)
        defaults: dict[str, Any] = {"name": name}
        if ordering:
            defaults["seq_ordering"] = ordering
        offset = int(os.environ.get("RETURNN_RANDOM_SEED_OFFSET", options.dataset_random_seed_offset or 0))
        if offset := offset + _OFFSET_PER_RANK * rank:
            defaults["random_seed_offset"] = offset
        return init_dataset(spec, default_kwargs=defaults)

    def _evaluated(self, name: str, spec: str) -> Any:
        values = self._config.values
        try:
            code = compile(spec.removeprefix(_EXPRESSION).strip(), f"<{name}>", "eval")
        except SyntaxError as error:
            raise ConfigError(f"{name} is {spec!r}, which is no Python expression: {error.msg}.") from None
        try:
            return eval(code, values)
        except NameError as error:
            if error.name not in code.co_names:
                raise  # The fault is inside a function of the config, and the traceback shows where.
            hint = did_you_mean(str(error.name), values)
            raise ConfigError(f"{name} is {spec!r}, but the config defines no {error.name}.{hint}") from None


def _is_spec(value: Any) -> bool:
    return isinstance(value, Dataset) or (isinstance(value, Mapping) and "class" in value)
