"""The option compile. Most tests let torch.compile run the graph as it is, since inductor takes minutes."""

import logging

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom.training import Compilation
from seqloom.training.compilation import round_up
from seqloom_engine import RunStopped
from seqloom_engine.config.conversions import trainer_options
from seqloom_engine.config.parsing import parse_options
from seqloom_torch.training.compiling import attention, runner
from seqloom_torch.training.trainer import TorchTrainer
from tests.engine.launcher import Launcher
from tests.engine.small_models import (
    CLASSES,
    FEATURES,
    TIME,
    Conformer,
    Learner,
    Recurrent,
    Tagger,
    Transformer,
    assert_trains_alike,
    make_feed,
    mark_cross_entropy,
)
from tests.engine.test_distributed import final_weights
from tests.engine.toy import Toy, assert_close, design, flat, static, stop_at

CHEAP = {"backend": "eager"}
EAGERLY = "step runs eagerly, because"
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _no_structured_log(monkeypatch):
    """pytest gives a logger that does not propagate a handler, and torch then spends long on filling it."""
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "propagate", True)


@pytest.fixture
def toy(tmp_path, device):
    return Toy(tmp_path, "torch", device)


def squared_error(model, extern_data):
    error = model(extern_data["x"]) - extern_data["y"]
    return error * error


def changing_batches():
    """The second has sequences without frames and without words, and the third no padding."""
    return [
        make_feed([19, 8, 24, 13, 11]),
        make_feed([0, 30, 9], [2, 5, 0], seed=1),
        make_feed([14, 14], seed=2),
        make_feed([7, 21, 12, 18, 9, 26, 10], seed=3),
    ]


def compare_with_eager(model, device, settings, feeds, packing=True, **options):
    learner = Learner("torch", model, device=device, compile=settings, **options)
    with sl.switches_ctx(packing=packing):
        tolerance = 5e-2 if options else 1e-3
        assert_trains_alike(learner, Learner("torch", model, device=device, **options), feeds, tolerance)
    return learner


@pytest.fixture
def never_eager(monkeypatch):
    def run(*arguments):
        result = call(*arguments)
        assert result is not None
        return result

    call = runner.Runner.__call__
    monkeypatch.setattr(runner.Runner, "__call__", run)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (Tagger, "filler"),
        (Recurrent, "plain"),
        *(pytest.param(model, "plain", marks=slow) for model in (Tagger, Transformer, Conformer)),
        *(
            pytest.param(model, form, marks=slow)
            for model in (Transformer, Conformer)
            for form in ("filler", "long", "long with filler", "padded")
        ),
    ],
)
def test_one_compilation_serves_all_batches(device, monkeypatch, never_eager, model, form):
    if "long" in form:
        monkeypatch.setattr(attention, "SHORT", 1)
    settings = Compilation(backend="eager", cuda_graphs="filler" in form)
    learner = compare_with_eager(model, device, settings, changing_batches(), packing=form != "padded")
    assert learner.trainer.compiled.compilations == 1


class Attending(sl.Module):
    def __init__(self):
        options = {"key_dim_total": sl.Dim(4), "value_dim_total": sl.Dim(4), "num_heads": 2, "att_dropout": 0.0}
        self.attention = sl.RelPosSelfAttention(FEATURES, CLASSES, **options)

    def __call__(self, data):
        mark_cross_entropy(self.attention(data["audio"], axis=TIME), data["frames"])


def test_a_first_batch_without_padding_and_with_equal_sizes_bakes_in_neither(device, monkeypatch, never_eager):
    monkeypatch.setattr(attention, "SHORT", 1)
    feeds = [make_feed([16] * FEATURES.width, [16] * FEATURES.width), *changing_batches()[:2]]
    learner = compare_with_eager(Attending, device, Compilation(backend="eager", cuda_graphs=True), feeds)
    assert learner.trainer.compiled.compilations == 1


def test_filler_rows_hold_no_padding_if_the_first_sequence_is_empty(device, never_eager):
    class Dividing(sl.Module):
        def __init__(self):
            self.out = sl.Linear(FEATURES, CLASSES)

        def __call__(self, data):
            shares = data["audio"] / sl.cast(TIME.get_size_tensor(device=device), "float32")
            mark_cross_entropy(self.out(shares), data["frames"])

    compare_with_eager(Dividing, device, Compilation(backend="eager", cuda_graphs=True), changing_batches()[1:2])


def test_a_batch_without_frames_leaves_the_running_statistics(device, never_eager):
    class Normalising(sl.Module):
        def __init__(self):
            self.norm = sl.BatchNorm(FEATURES)

        def __call__(self, data):
            self.norm(data["audio"]).mark_as_loss("any")

    learner = Learner("torch", Normalising, device=device, compile=Compilation(backend="eager", cuda_graphs=True))
    assert (learner.train(make_feed([0, 0]))["norm.running_variance"] == 1).all()


def test_each_step_joins_in_the_exchange_of_counts_even_if_no_loss_is_normalised(toy, monkeypatch):
    exchanged = []
    monkeypatch.setattr(TorchTrainer, "joins_counts", True)
    monkeypatch.setattr(TorchTrainer, "joint_counts", lambda self, own: exchanged.append(own["sq"]) or own)
    engine = toy.train(compile={"backend": "aot_eager"}, num_epochs=1)
    assert exchanged == [4 + 2, 5 + 3, 1 + 6, 2] and engine.trainer.compiled.compilations == 1


@slow
@pytest.mark.parametrize(
    ("model", "cuda_graphs"), [(Tagger, True), (Recurrent, False), (Transformer, True), (Conformer, True)]
)
def test_inductor(device, never_eager, model, cuda_graphs):
    # A CUDA graph is recorded at a shape's second visit, and replayed from the third.
    learner = compare_with_eager(model, device, Compilation(cuda_graphs=cuda_graphs), changing_batches() * 3)
    assert learner.trainer.compiled.compilations <= 2


@slow
@pytest.mark.parametrize("model", [Transformer, Conformer, Recurrent])
def test_mixed_precision(device, never_eager, model):
    feeds, settings = changing_batches()[:2], Compilation(backend="aot_eager")
    learner = compare_with_eager(model, device, settings, feeds, mixed_precision="bfloat16")
    assert learner.trainer.compiled.compilations == 1


def test_a_run_accumulates_scales_evaluates_and_resumes(toy, capsys):
    def train_step(model, extern_data):
        ctx = sl.get_run_ctx()
        squared_error(model, extern_data).mark_as_loss("sq", use_normalized_loss=True)
        sl.convert_to_tensor(ctx.epoch * 100 + ctx.step).mark_as_loss("place", as_error=True)

    options = {"train_step": train_step, "dev": static(toy.seqs), "accum_grad_multiple_step": 2, "grad_scaler": {}}
    with pytest.raises(RunStopped):
        toy.train(**options, **stop_at(0))
    engine = toy.train(**options, compile=CHEAP)
    theta, (x, y) = toy.by_hand(normalized=True, accumulate=2)[0], design(toy.seqs)
    scores = engine.history[2].scores
    assert_close(toy.saved(2), theta)
    assert_close(scores["dev_loss_sq"], np.mean((x @ theta - y) ** 2))
    assert scores["train_loss_place"] == 200 + np.mean([4, 5, 6, 7])
    # Each epoch's last batch has one sequence, which is too rare to be compiled for.
    assert engine.trainer.compiled.compilations == 2 and EAGERLY not in capsys.readouterr().out


def test_dropout_draws_what_an_eager_step_draws(toy, never_eager):
    def train_step(model, extern_data):
        sl.dropout(squared_error(model, extern_data), 0.5).mark_as_loss("sq")

    options = {"train_step": train_step, "model": None, "train": static(toy.seqs[:6])}
    compiled, eager = (flat(toy.train(**options, compile=x).trainer.get_weights()) for x in (CHEAP, False))
    assert_close(compiled, eager)
    assert not np.allclose(compiled, toy.by_hand(batches=[toy.seqs[i : i + 2] for i in (0, 2, 4)])[0])


def test_each_branch_gets_a_graph_up_to_the_limit(toy, monkeypatch, capsys):
    def train_step(model, extern_data):
        loss, step = squared_error(model, extern_data), sl.get_run_ctx().get_step_tensor()
        late = sl.cond(step >= 2, lambda: sl.cond(step >= 4, lambda: loss * 3, lambda: loss * 2), lambda: loss)
        late.mark_as_loss("sq")

    monkeypatch.setattr(runner, "PATIENCE", 1)
    engine = toy.train(train_step=train_step, train=static(toy.seqs[:6]), compile=CHEAP | {"max_compilations": 2})
    factors, batches = iter([1, 1, 2, 2, 3, 3]), [toy.seqs[i : i + 2] for i in (0, 2, 4)]
    assert_close(toy.saved(2), toy.by_hand(batches=batches, treat=lambda gradient: gradient * next(factors))[0])
    assert engine.trainer.compiled.compilations == 2
    assert capsys.readouterr().out.count("fit none of the 2 compilations") == 1


def test_a_parameter_that_a_hook_freezes_stops_changing(toy):
    def epoch_start(epoch, model):
        model.bias.trainable = epoch == 1

    toy.train(epoch_start=epoch_start, compile=CHEAP)
    first, second = toy.saved(1), toy.saved(2)
    assert first[-1] == second[-1] and (first[:-1] != second[:-1]).all()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda data: bool(sl.get_run_ctx().epoch > 2), "Error"),
        (lambda data: list(range(data["x"].raw_tensor.shape[1])), "the exact value of a size"),
        (lambda data: sl.masked_select(data["y"], mask=data["y"] > 0, dims=data["y"].dims), "depends on values"),
        (lambda data: data["seq_tag"], "seq_tag"),
    ],
)
def test_a_step_that_cannot_be_compiled_says_why_and_trains(toy, capsys, fault, reason):
    def train_step(model, extern_data):
        fault(extern_data)
        squared_error(model, extern_data).mark_as_loss("sq")

    toy.train(train_step=train_step, compile=CHEAP)
    (warning,) = (line for line in capsys.readouterr().out.splitlines() if EAGERLY in line)
    assert reason in warning and f"({__file__}, line {fault.__code__.co_firstlineno})" in warning
    assert_close(toy.saved(2), toy.by_hand()[0])


@slow
@pytest.mark.parametrize("joint_batch", [True, False])
def test_two_processes_train_as_without_compiling(tmp_path, joint_batch):
    launcher, options = Launcher("torch"), {"distributed": {"joint_batch": joint_batch}, "packing": True}
    launcher.run(tmp_path / "eager", options, ranks=2)
    output = launcher.run(tmp_path / "compiled", options | {"compile": {"backend": "aot_eager"}}, ranks=2)
    launcher.close()
    assert "Compiled the training step" in output and EAGERLY not in output
    expected, actual = (final_weights(tmp_path / run) for run in ("eager", "compiled"))
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.filterwarnings("ignore:.*an autograd kernel was not registered")  # Tracing for the meta device.
def test_cuda_graphs_see_few_shapes_and_nothing_on_the_host(monkeypatch):
    def record(graph, arguments, spare_compilations):
        assert {x.device.type for x in arguments} == {"meta"}
        shapes.add(tuple(x.shape for x in arguments))
        raise StopIteration

    shapes, rng = set(), np.random.default_rng(0)
    monkeypatch.setattr(runner._Graph, "__call__", record)
    learner = Learner("torch", Tagger, device="meta", compile=Compilation(backend="eager", cuda_graphs=True))
    batches = [[128, *rng.integers(60, 100, 7)] for _ in range(40)]
    for lengths in batches:
        with sl.switches_ctx(packing=True), pytest.raises(StopIteration):
            learner.train(make_feed(lengths))
    assert len(shapes) <= 6 < len({sum(lengths) for lengths in batches}) / 4


def test_rounded_sizes_waste_little():
    assert [round_up(size, 4) for size in (0, 8, 9, 65, 128, 129)] == [8, 8, 16, 80, 128, 160]
    sizes = np.arange(64, 4096)
    rounded = np.array([round_up(int(size), 8) for size in sizes])
    assert (sizes <= rounded).all() and (rounded < sizes * 9 / 8).all() and len(set(rounded)) == 6 * 8 + 1


def test_settings(toy):
    assert trainer_options(parse_options({"torch_cuda_graph": {}})).compile == Compilation(cuda_graphs=True)
    assert parse_options({"torch_cuda_graph": {}, "compile": {"backend": "eager"}}).compile.cuda_graphs
    assert toy.train(compile=True, trace=False).trainer.compiled is None
    for settings, message in [
        ({"cuda_graph": True}, "Did you mean 'cuda_graphs'"),
        ({"max_compilations": 0}, "at least 1"),
        ({"cuda_graphs": "no"}, "True or False"),
        ("yes", "compile"),
        ({"backend": "fast"}, "must be one of"),
    ]:
        with pytest.raises(ConfigError, match=message):
            toy.train(compile=settings)
