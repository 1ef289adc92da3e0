"""What an epoch of training computes."""

import math
import re

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import BackendError, ConfigError, DimError, RunContextError
from seqloom_engine import Engine
from seqloom_engine.training import DivergenceError
from tests.engine.toy import B0, W0, Line, Toy, assert_close, design, flat, sequences, static


@pytest.mark.parametrize("normalized", [False, True])
def test_weights_and_scores(toy, normalized):
    dev, other = sequences([3, 9, 1], seed=1), sequences([2, 2], seed=2)
    engine = toy.train(normalized=normalized, dev=static(dev), eval_datasets={"other": static(other)})
    theta, train_loss = toy.by_hand(normalized=normalized)
    assert_close(toy.saved(2), theta)
    expected = {"train_loss_sq": train_loss}
    for name, (x, y) in {"dev": design(dev), "other": design(other)}.items():
        expected[f"{name}_loss_sq"] = np.mean((x @ theta - y) ** 2)
    assert engine.history[2].scores == pytest.approx(expected, rel=1e-5)
    assert (engine.epoch, engine.step) == (2, 8)


def test_accumulated_gradients_are_summed_and_leftovers_dropped(toy):
    toy.train(accum_grad_multiple_step=3)
    assert_close(toy.saved(2), toy.by_hand(accumulate=3)[0])


def test_accumulation_by_a_function_counts_from_the_last_update(toy):
    toy.train(num_epochs=1, accum_grad_multiple_step=lambda global_train_step: 1 if global_train_step == 0 else 3)
    assert_close(toy.saved(1), toy.by_hand(1, batches=[toy.seqs[:2], toy.seqs[2:]])[0])


def test_values_are_clipped_before_the_norm(toy):
    def treat(gradient):
        gradient = gradient.clip(-2, 2)
        norms.append(np.linalg.norm(gradient))
        return gradient * min(1, 2.5 / (norms[-1] + 1e-6))

    norms = []
    engine = toy.train(num_epochs=1, gradient_clip=2, gradient_clip_global_norm=2.5, log_grad_norm=True)
    assert_close(toy.saved(1), toy.by_hand(1, treat=treat)[0])
    assert_close(engine.history[1].scores["train_loss_grad_norm:p2"], np.mean(norms))


def test_gradient_noise_is_cut_at_two_deviations(toy):
    def train_step(model, extern_data):
        (model.weight * 0.0).mark_as_loss("zero")

    def get_model():
        model = sl.Module()
        model.weight = sl.Parameter([sl.Dim(4000)])
        return model

    options = {"num_epochs": 1, "max_seqs": 10, "learning_rate": 1, "optimizer": {"class": "sgd"}}
    noise = toy.train(get_model=get_model, train_step=train_step, gradient_noise=0.5, **options).trainer.get_weights()
    assert 0.95 < np.abs(noise["weight"]).max() <= 1
    assert noise["weight"].std() == pytest.approx(0.5 * 0.8796, rel=0.05)  # That of a normal cut at two deviations.


def test_weight_decay_spares_biases_and_listed_modules(toy):
    def get_model():
        model = Line(toy.features)
        model.spared = Spared(toy.features)
        return model

    class Spared(Line):
        pass

    def train_step(model, extern_data):
        ((model(extern_data["x"]) + model.spared(extern_data["x"])) * 0.0).mark_as_loss("zero")

    optimizer = {"class": "adamw", "weight_decay": 2.0, "weight_decay_modules_blacklist": [Spared, "sl.Embedding"]}
    weights = toy.train(get_model=get_model, train_step=train_step, optimizer=optimizer).trainer.get_weights()
    assert_close(flat(weights), [*W0 * (1 - 2 * toy.rate) ** 8, B0])
    assert_close(weights["spared.weight"], W0)


def test_dynamic_learning_rate_follows_steps_and_progress(toy):
    seen = {}

    def dynamic_learning_rate(global_train_step, epoch_continuous, learning_rate):
        seen[global_train_step] = epoch_continuous
        return learning_rate / (1 + global_train_step)

    toy.train(dynamic_learning_rate=dynamic_learning_rate, learning_rates=[0.02, 0.01])
    assert_close(toy.saved(2), toy.by_hand(rate=lambda step: (0.02 if step < 4 else 0.01) / (1 + step))[0])
    assert list(seen.values()) == pytest.approx([0, 2 / 7, 4 / 7, 6 / 7, 1, 9 / 7, 11 / 7, 13 / 7, 2])


def test_filter_and_chunking(toy):
    toy.train(num_epochs=1, max_seq_length=5, chunking="3:3", max_seqs=1)
    kept = [seq for seq in toy.seqs if len(seq["y"]) <= 5]
    chunks = [[{key: seq[key][i : i + 3] for key in seq}] for seq in kept for i in range(0, len(seq["y"]), 3)]
    assert_close(toy.saved(1), toy.by_hand(1, batches=chunks)[0])


def batches_of(toy, **options):
    """The numbers of the sequences in each batch of one epoch, by dataset."""

    def train_step(model, extern_data):
        [*passes.values()][-1].append([int(tag[4:]) for tag in extern_data["seq_tag"].raw_tensor])
        model(extern_data["x"]).mark_as_loss("y")

    passes = {}
    hook = {"epoch_start": lambda dataset_name: passes.setdefault(dataset_name, [])}
    toy.train(train_step=train_step, trace=False, num_epochs=1, model=None, **hook, **options)
    return passes


def test_batch_sizes_and_default_orders(toy):
    data = static(toy.seqs)
    options = {"max_seqs": None, "batch_size": 10, "batch_size_dev": 100, "dev": data, "eval_datasets": {"other": data}}
    assert batches_of(toy, batching="reverse", **options) == {
        "train": [[6], [5], [4, 3], [2, 1], [0]],
        "dev": [[4, 1, 6, 3, 0, 2, 5]],
        "other": [[0, 1, 2, 3, 4, 5, 6]],
    }
    with pytest.raises(ConfigError, match="lacks batch_size"):
        toy.train(max_seqs=-1)


def test_shuffling(toy):
    order = batches_of(toy, max_seqs=7, batching="random", dataset_random_seed_offset=5)["train"]
    assert order == [np.random.RandomState(1 + 5).permutation(7).tolist()]
    shuffled = batches_of(toy, max_seqs=1, online_shuffle_batches=4)["train"]
    assert shuffled != sorted(shuffled) == [[number] for number in range(7)]


def test_dummy_datasets_a_startup_callback_and_further_reports(toy, capsys):
    def startup_callback(config):
        config["max_seqs"] = 50

    options = {"use_dummy_datasets": True, "log_batch_size": True, "torch_log_memory_usage": True, "log_verbosity": 5}
    assert toy.train(startup_callback=startup_callback, normalized=True, **options).step == 4
    assert re.search(r"num_seqs 50, max_size:x \d+, .*mem_usage:host [\d.]+GB", capsys.readouterr().out)


def test_the_step_sees_its_place_and_the_train_flag(toy):
    def train_step(model, extern_data):
        ctx = sl.get_run_ctx()
        seen.append((ctx.epoch, ctx.step, ctx.train_flag, extern_data["seq_tag"].raw_tensor.tolist()))
        model(extern_data["x"]).mark_as_loss("y")

    def hook(epoch, step, dataset_name):
        seen.append((dataset_name, epoch, step))

    seen = []
    data = static(toy.seqs[:1])
    toy.train(train_step=train_step, trace=False, train=data, dev=data, epoch_start=hook, epoch_end=hook)
    assert seen[6:] == [
        *[("train", 2, 1), (2, 1, True, ["seq-0"]), ("train", 2, 2)],
        *[("dev", 2, 2), (2, 2, False, ["seq-0"]), ("dev", 2, 2)],
    ]


def test_errors_and_scales_are_reported_unscaled(toy):
    def train_step(model, extern_data):
        error = model(extern_data["x"]) - extern_data["y"]
        (error * error).mark_as_loss("sq", scale=0.5)
        (extern_data["y"] > 0).mark_as_loss("positive", as_error=True)

    engine = toy.train(train_step=train_step, learning_rate=2 * toy.rate, calculate_exp_loss=True)
    theta, loss = toy.by_hand()
    assert_close(toy.saved(2), theta)
    share = np.mean(design(toy.seqs)[1] > 0)
    expected = {"train_loss_sq": loss, "train_loss_sq:exp": math.exp(loss), "train_loss_positive": share}
    assert engine.history[2].scores == pytest.approx(expected, rel=1e-5)


def test_the_seed_decides_the_dropout(toy):
    def train_step(model, extern_data):
        (sl.dropout(model(extern_data["x"]), 0.5) * extern_data["y"]).mark_as_loss("y")

    first, again, other = (
        flat(toy.train(train_step=train_step, model=None, random_seed=seed).trainer.get_weights()) for seed in (1, 1, 2)
    )
    assert_close(first, again)
    assert not np.allclose(first, other)


def test_a_loss_that_is_not_finite_names_its_sequences(toy):
    toy.seqs[2]["y"][0] = 1e30
    with pytest.raises(DivergenceError, match=r"'sq' is inf in epoch 1, global step 1, .*'seq-2', 'seq-3'"):
        toy.train()
    assert not toy.path(1).exists()


def test_invalid_gradients_are_skipped_up_to_a_limit(toy):
    toy.seqs[2]["y"][0] = np.nan
    options = {"check_data": False, "stop_on_nonfinite_train_score": False}
    toy.train(num_allowed_consec_invalid_gradient_steps=1, **options)
    assert_close(toy.saved(2), toy.by_hand(batches=[toy.seqs[:2], toy.seqs[4:6], toy.seqs[6:]])[0])
    toy.seqs[4]["y"][0] = np.nan
    with pytest.raises(DivergenceError, match="2 updates in a row"):
        toy.train(num_allowed_consec_invalid_gradient_steps=1, num_epochs=3, **options)


@pytest.mark.parametrize("normalized", [False, True])
def test_a_batch_that_does_not_fit_is_split_and_gives_the_same_gradient(toy, monkeypatch, capsys, normalized):
    trainer_class = sl.get_backend(toy.backend).trainer_class()

    def limited(method, most_frames):
        def run(self, step, feed, *args, **kwargs):
            if feed.data["x"][..., 0].size > most_frames:
                raise MemoryError
            return method(self, step, feed, *args, **kwargs)

        return run

    for name, most_frames in (("train_step", 7), ("eval_step", 10), ("forward_step", 10)):
        monkeypatch.setattr(trainer_class, name, limited(getattr(trainer_class, name), most_frames))
    monkeypatch.setattr(trainer_class, "is_out_of_memory", lambda self, error: isinstance(error, MemoryError))

    engine = toy.train(max_seqs=4, normalized=normalized, dev=static(toy.seqs))
    theta, loss = toy.by_hand(batches=[toy.seqs[:4], toy.seqs[4:]], normalized=normalized)
    assert_close(toy.saved(2), theta)
    assert_close(engine.history[2].scores["train_loss_sq"], loss)
    assert "Out of memory with 4 sequences" in capsys.readouterr().out
    assert len(toy.forward(max_seqs=7).outputs) == 7

    with pytest.raises(MemoryError) as failure:
        toy.train(train=static(sequences([2, 8])), model=None)
    assert "'seq-1' does not fit even alone" in failure.value.__notes__[0]


def test_sequences_too_short_for_ctc_are_counted(toy, capsys):
    labels, classes = sl.Dim(None, name="labels"), toy.features
    targets = [[0, 1], [0, 0], [1, 1, 0], [0, 1, 0], []]
    seqs = [{**seq, "labels": np.array(t, "int32")} for seq, t in zip(sequences([2, 2, 4, 2, 1]), targets, strict=True)]

    def train_step(model, extern_data):
        logits = extern_data["x"] * model.weight
        logits.feature_dim = classes
        dims = {"input_spatial_dim": toy.time, "targets_spatial_dim": labels}
        sl.ctc_loss(logits=logits, targets=extern_data["labels"], blank_index=2, **dims).mark_as_loss("ctc")

    config = toy.config(train=static(seqs), train_step=train_step, num_epochs=1)
    config["extern_data"]["labels"] = {"dims": [sl.batch_dim, labels], "sparse_dim": classes}
    Engine(config).train()
    assert "Warning: Epoch 1/1 train: 2 sequences are too short for their CTC targets" in capsys.readouterr().out


def test_a_failure_keeps_its_type_and_names_the_module(toy):
    def get_model():
        model = sl.Module()
        model.layers = sl.Sequential(sl.Linear(toy.features, sl.Dim(4)), sl.Linear(toy.features, sl.Dim(4)))
        return model

    with pytest.raises(DimError) as failure:
        toy.train(get_model=get_model, train_step=lambda model, extern_data: model.layers(extern_data["x"]))
    assert "in the module layers.1 (Linear)" in failure.value.__notes__[-1]


def test_a_step_without_a_loss_is_refused(toy):
    with pytest.raises(RunContextError, match="no loss"):
        toy.train(train_step=lambda extern_data: extern_data["y"].mark_as_loss("y", as_error=True))


@pytest.mark.parametrize("name", ["get_model", "train_step", "extern_data", "train", "optimizer", "learning_rate"])
def test_a_missing_option_is_named(toy, name):
    with pytest.raises(ConfigError, match=f"lacks {name}"):
        toy.train(**{name: None})


def test_a_dry_run_writes_nothing(toy):
    engine = toy.train(dry_run=True, log=str(toy.folder / "log"), use_tensorboard=True)
    assert_close(flat(engine.trainer.get_weights()), toy.by_hand()[0])
    assert not list(toy.folder.iterdir())


def test_numpy_refuses_to_train(tmp_path):
    with pytest.raises(BackendError, match="'numpy' can evaluate and forward, but not train"):
        Toy(tmp_path, "numpy", "cpu").train()
    with pytest.raises(BackendError, match="does not support mixed_precision"):
        Toy(tmp_path, "numpy", "cpu").forward(mixed_precision="bfloat16")
