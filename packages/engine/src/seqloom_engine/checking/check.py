"""The stages of ``seqloom check``."""

import itertools
from dataclasses import replace

from seqloom.training import Feed, ProcessGroup, Step, StepInfo, Trainer
from seqloom_engine.checking.leaks import find_leak, most_padded_row
from seqloom_engine.config.config import Config
from seqloom_engine.config.parsing import parse_options
from seqloom_engine.engine import Engine
from seqloom_engine.failures import naming_modules
from seqloom_engine.feeds import FeedSource
from seqloom_engine.position import Pass, Totals
from seqloom_engine.reporting.reporter import format_score
from seqloom_engine.reporting.structure import describe_model

_SEQS, _BATCHES_TO_CHOOSE_FROM = 4, 25
_CHECKING = {
    "dry_run": True,
    "log_verbosity": 2,
    "distributed": None,
    "torch_distributed": None,
    "num_workers": 0,
    "sort_dataset": False,  # Neighbours should differ in length.
    "trace": False,  # The modules have to run,
    "packing": False,  # and to see the padding.
}
_INFO = StepInfo(epoch=1, step=0, seed=0)


def check_config(config: Config) -> bool:
    """Print what is found. False means a leak that matters. Other faults raise, as in a run."""
    parse_options(config.entries())  # Those that are replaced below are checked too.
    config.values.update(_CHECKING)
    engine = _Trial(config)
    with config.activated():
        step, source = engine.prepare()
        trainer = engine.trainer
        print(describe_model(trainer))
        feed = _sample(source)
        with naming_modules(trainer.named_modules):
            # The search comes first, since an update could make the weights infinite.
            trainer.start_pass(training=False)
            leak = find_leak(trainer, step, feed, _INFO)
            print(f"One step on {len(feed)} sequences of {source.name} gives {_run_once(trainer, step, feed)}.")
    if leak:
        print(leak.description + ("" if leak.matters else " That is only a further result, such as a state."))
    elif len(feed) == 1:
        print("The dataset has one sequence, so padding and batch mates were not tried.")
    elif not most_padded_row(feed)[1]:
        print("No module's output depends on batch mates. Padding was not tried, since the lengths are all equal.")
    else:
        print("No module's output depends on the padding or on batch mates.")
    return not (leak and leak.matters)


class _Trial(Engine):
    """An engine that is set up as for a run, and hands over what it would run."""

    def prepare(self) -> tuple[Step, FeedSource]:
        options = self._options
        if options.task == "forward" or (options.forward_step and not options.train_step):
            self.init_model()
            step = self._make_step(is_forward=True)
            return step, self._sources(step, ProcessGroup()).forwarding(*self._datasets().find())
        self.init_training()
        assert self._training is not None
        for source in self._training.data.evaluation:
            _sample(source, 1)
        return self._training.data.step, self._training.data.train


def _sample(source: FeedSource, tries: int = _BATCHES_TO_CHOOSE_FROM) -> Feed:
    """A few sequences, of which one is padded in as many inputs as can be."""
    unlimited = replace(source.batching, batch_size=None, packed_batch_size=None, buckets=None, shuffle_batches=None)
    source = replace(source, batching=replace(unlimited, max_seqs=_SEQS))
    with source.batches(1, Pass(source.name)) as batches:
        return max(map(source.feeder, itertools.islice(batches, tries)), key=lambda feed: most_padded_row(feed)[1])


def _run_once(trainer: Trainer, step: Step, feed: Feed) -> str:
    if step.is_forward:
        outputs = next(trainer.forward_step(step, feed, _INFO).sequences(len(feed)))
        return ", ".join(
            f"{name} {tensor.dtype}{list(tensor.raw_tensor.shape)}" for name, tensor in outputs.data.items()
        )
    trainer.start_pass(training=True)
    scores = trainer.train_step(step, feed, replace(_INFO, train_flag=True), counts=None, update_follows=True)
    trainer.update(0)
    return ", ".join(f"{name} {format_score(value)}" for name, value in Totals.of_batch(feed, [scores]).means().items())
