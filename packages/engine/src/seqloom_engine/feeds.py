"""A config's datasets, each with the rules that make its batches and turn them into the feeds of a step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqloom.errors import ConfigError
from seqloom.training import ProcessGroup, Step
from seqloom_datasets import Batching, Dataset, EpochBatches
from seqloom_engine.config.config import Config
from seqloom_engine.config.conversions import batching_rules
from seqloom_engine.config.options import Options
from seqloom_engine.datasets import Datasets
from seqloom_engine.inputs import Feeder
from seqloom_engine.position import TRAIN, Pass


@dataclass(frozen=True)
class FeedSource:
    """One rank's view of a dataset."""

    name: str
    dataset: Dataset
    batching: Batching
    feeder: Feeder
    loader_options: dict[str, Any]
    keeps_order: bool = False
    """The dataset stays in the epoch and the order that its owner has given it."""

    def batches(self, epoch: int, progress: Pass) -> EpochBatches:
        wanted = None if self.keeps_order else epoch
        return EpochBatches(self.dataset, self.batching, epoch=wanted, start=progress.cursor, **self.loader_options)


class FeedSources:
    """Makes the source for each use of a dataset. A dataset that is passed in takes the place of the config's."""

    def __init__(self, config: Config, options: Options, step: Step, group: ProcessGroup):
        self._config, self._options, self._step, self._group = config, options, step, group
        self._datasets = Datasets(config, options)

    def training(self, given: Any = None) -> FeedSource:
        options = self._options
        spec = options.required("train") if given is None else given
        reads_all = bool(options.distributed and options.distributed.dataset_distribution == "random_seed_offset")
        # A dataset that exists already cannot be given a seed of its own, so the ranks share it out.
        is_shared = not reads_all or isinstance(spec, Dataset)
        dataset = self._datasets.build(TRAIN, spec, options.batching, rank=0 if is_shared else self._group.rank)
        return self._source(TRAIN, dataset, is_shared=is_shared)

    def evaluation(self, name: str, spec: Any) -> FeedSource:
        return self._source(name, self._datasets.build(name, spec, self._datasets.usual_ordering(name)))

    def forwarding(self, name: str, spec: Any, *, may_skip: bool = False, keeps_order: bool = False) -> FeedSource:
        options = self._options
        for option in ("max_seq_length", "min_seq_length"):
            if _is_limit(getattr(options, option)) and not (may_skip or options.allow_skipping_seqs_in_forward):
                raise ConfigError(
                    f"{option} would leave sequences out of the forwarding. "
                    "Set it to None, or set allow_skipping_seqs_in_forward = True."
                )
        dataset = self._datasets.build(name, spec)
        if options.sort_dataset and not keeps_order and dataset.supports_seq_order_sorting():
            dataset.set_seq_ordering("sorted_reverse")
        return self._source(name, dataset, keeps_order=keeps_order)

    def _source(self, name: str, dataset: Dataset, *, is_shared: bool = True, keeps_order: bool = False) -> FeedSource:
        options, group = self._options, self._group
        batching = batching_rules(options, "forward" if self._step.is_forward else name)
        if not limits_batches(batching) and "batch_size" not in self._config.entries():
            raise ConfigError("The config lacks batch_size, the most frames in a batch. max_seqs alone would do too.")
        loader_options = {"num_workers": options.num_workers, "seed": options.random_seed}
        if is_shared:
            loader_options |= {"rank": group.rank, "world_size": group.size}
        feeder = Feeder(self._step.inputs, name, check_values=options.check_data)
        return FeedSource(name, dataset, batching, feeder, loader_options, keeps_order)


def limits_batches(batching: Batching) -> bool:
    """Whether anything keeps a whole epoch from becoming one batch."""
    limits = (batching.batch_size, batching.packed_batch_size, batching.max_seqs)
    return bool(batching.buckets) or any(map(_is_limit, limits))


def _is_limit(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_limit, value.values()))
    return callable(value) or (value is not None and value > 0)
