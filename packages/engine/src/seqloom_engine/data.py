"""The datasets of a config, each with the rules that make its batches."""

import os
from dataclasses import dataclass
from typing import Any

from seqloom.errors import ConfigError
from seqloom.training import ProcessGroup, Step
from seqloom_datasets import Batching, Dataset, EpochBatches, init_dataset
from seqloom_engine.config.config import Config
from seqloom_engine.config.options import Options
from seqloom_engine.inputs import Feeder
from seqloom_engine.position import TRAIN, Pass

_OFFSET_PER_RANK = 16127


@dataclass(frozen=True)
class Source:
    """One rank's view of a dataset."""

    name: str
    dataset: Dataset
    batching: Batching
    feeder: Feeder
    loader_options: dict[str, Any]

    def batches(self, epoch: int, progress: Pass) -> EpochBatches:
        return EpochBatches(self.dataset, self.batching, epoch=epoch, start=progress.cursor, **self.loader_options)


class Sources:
    """Builds the datasets that a config describes. A dataset that is passed in takes the place of the config's."""

    def __init__(self, config: Config, options: Options, group: ProcessGroup):
        self._config, self._options, self._group = config, options, group

    def training(self, step: Step, given: Any = None) -> Source:
        options = self._options
        spec = options.required("train", "the dataset to train on") if given is None else given
        # A dataset that exists already cannot be given a seed of its own, so the ranks share it out.
        is_shared = options.shards_training_data or isinstance(spec, Dataset)
        dataset = self._dataset(TRAIN, spec, options.batching, rank=0 if is_shared else self._group.rank)
        return self._source(TRAIN, dataset, step, is_shared=is_shared)

    def evaluation(self, step: Step, dev: Any = None, eval: Any = None) -> list[Source]:
        options = self._options
        specs = {"dev": options.dev if dev is None else dev, "eval": options.eval if eval is None else eval}
        datasets = {name: self._dataset(name, spec, "sorted") for name, spec in specs.items() if spec is not None}
        for name, spec in (options.eval_datasets or {}).items():
            if name == TRAIN:
                raise ConfigError('eval_datasets cannot use the name "train", which the training scores have.')
            datasets[name] = self._dataset(name, spec)
        return [self._source(name, dataset, step) for name, dataset in datasets.items()]

    def forwarding(self, step: Step, given: Any = None, *, may_skip: bool = False, may_sort: bool = True) -> Source:
        options = self._options
        for option in ("max_seq_length", "min_seq_length"):
            if getattr(options, option) and not (may_skip or options.allow_skipping_seqs_in_forward):
                raise ConfigError(
                    f"{option} would leave sequences out of the forwarding. "
                    "Set it to None, or set allow_skipping_seqs_in_forward = True."
                )
        name, dataset = self.forward_dataset(given)
        if may_sort and options.sort_dataset and dataset.supports_seq_order_sorting():
            dataset.set_seq_ordering("sorted_reverse")  # The longest come first, so a lack of memory shows at once.
        return self._source(name, dataset, step)

    def forward_dataset(self, given: Any = None) -> tuple[str, Dataset]:
        """``forward_data`` and its name. Like that option, ``given`` may name another dataset of the config."""
        options = self._options
        spec, name = options.forward_data if given is None else given, "forward_data"
        if isinstance(spec, str):
            named = {TRAIN: options.train, "dev": options.dev, "eval": options.eval, **(options.eval_datasets or {})}
            spec, name = (named[spec], spec) if spec in named else (spec, name)
        if spec is None:
            raise ConfigError(f"There is nothing to forward: set forward_data to a dataset, or define {name}.")
        return name, self._dataset(name, spec)

    def _dataset(self, name: str, spec: Any, ordering: str | None = None, rank: int = 0) -> Dataset:
        options = self._options
        if options.use_dummy_datasets:
            spec = {"class": "DummyGenericDataset", "data_template": options.extern_data, "num_seqs": 100}
        elif isinstance(spec, str) and spec.startswith("config:"):
            spec = eval(spec.removeprefix("config:"), self._config.values)
        defaults: dict[str, Any] = {"name": name}
        if ordering:
            defaults["seq_ordering"] = ordering
        offset = int(os.environ.get("RETURNN_RANDOM_SEED_OFFSET", options.dataset_random_seed_offset or 0))
        if offset := offset + _OFFSET_PER_RANK * rank:
            defaults["random_seed_offset"] = offset
        return init_dataset(spec, default_kwargs=defaults)

    def _source(self, name: str, dataset: Dataset, step: Step, *, is_shared: bool = True) -> Source:
        options, group = self._options, self._group
        batching = options.batching_rules("forward" if step.is_forward else name)
        has_other_limit = batching.packed_batch_size or batching.buckets or batching.max_seqs not in (None, 0, -1)
        is_unlimited = batching.batch_size is None and not has_other_limit
        if is_unlimited and "batch_size" not in self._config.entries():
            raise ConfigError("The config lacks batch_size, the most frames in a batch. max_seqs alone would do too.")
        loader_options = {"num_workers": options.num_workers, "seed": options.random_seed}
        if is_shared:
            loader_options |= {"rank": group.rank, "world_size": group.size}
        feeder = Feeder(step.inputs, name, check_values=options.check_data)
        return Source(name, dataset, batching, feeder, loader_options)
