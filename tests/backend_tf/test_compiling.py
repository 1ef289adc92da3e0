"""Steps under XLA, whose batches are filled up to a few shapes."""

import pytest

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom.training import Compilation
from tests.engine import small_models
from tests.engine.small_models import Learner, assert_trains_alike, make_feed
from tests.engine.toy import assert_close, static

COMPILED, WITHOUT = "Compiled a step", "Batches run without XLA"


@pytest.mark.parametrize(
    "model",
    ["Tagger", *(pytest.param(name, marks=pytest.mark.slow) for name in ("Transformer", "Conformer", "Recurrent"))],
)
def test_filler_changes_no_score_gradient_or_statistic(device, model):
    model = getattr(small_models, model)
    learner = Learner("tensorflow", model, device=device, compile=Compilation())
    # Both become 6 sequences of 16 frames.
    feeds = [make_feed([9, 3, 12, 5, 7]), make_feed([16, 2, 11, 8, 4, 10], seed=1)]
    assert_trains_alike(learner, Learner("tensorflow", model, device=device, trace=False), feeds)
    assert [len(runner.compiled) for runner in learner.trainer._runners.values()] == [1]
    assert sl.batch_dim.capacity is None


def test_a_batch_norm_over_whole_sequences_keeps_the_unbiased_variance(device):
    class Pooled(sl.Module):
        def __init__(self):
            self.norm = sl.BatchNorm(small_models.FEATURES, momentum=1.0)

        def __call__(self, data):
            sl.tanh(self.norm(sl.reduce_sum(data["audio"], axis=small_models.TIME))).mark_as_loss("any")

    feed = make_feed([9, 3, 12, 5, 7])
    variance = Learner("tensorflow", Pooled, device=device, compile=Compilation()).train(feed)["norm.running_variance"]
    assert_close(variance, feed.data["audio"].sum(1).var(0, ddof=1))


def test_a_run_with_accumulation_and_evaluation_keeps_to_the_limit(toy, capsys):
    options = {"compile": {"max_compilations": 1}, "accum_grad_multiple_step": 2, "dev": static(toy.seqs[:2])}
    toy.train(normalized=True, **options)
    output = capsys.readouterr().out
    assert output.count(COMPILED) == 2 and output.count(WITHOUT) == 1  # The last batch has one sequence.
    assert_close(toy.saved(2), toy.by_hand(normalized=True, accumulate=2)[0])


def test_a_step_that_xla_cannot_take_says_why_and_trains(toy, capsys):
    def train_step(model, extern_data):
        extern_data["seq_tag"]
        ((model(extern_data["x"]) - extern_data["y"]) ** 2).mark_as_loss("sq")

    toy.train(train_step=train_step, compile=True)
    output = capsys.readouterr().out
    assert output.count(WITHOUT) == 1 and f"({__file__}, line {train_step.__code__.co_firstlineno + 1})" in output
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_a_run_warns_of_a_step_that_looks_at_its_padding(toy, capsys):
    def train_step(model, extern_data):
        sl.reduce_mean(model(extern_data["x"]), axis=toy.time, use_mask=False).mark_as_loss("mean")

    toy.train(train_step=train_step, compile={"max_compilations": 1})
    assert capsys.readouterr().out.count("The loss 'mean' changes with the amount of padding") == 1


def test_settings_for_torch_are_refused(toy):
    with pytest.raises(ConfigError, match="takes only max_compilations"):
        toy.train(compile={"cuda_graphs": True})
