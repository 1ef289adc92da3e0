"""Learning-rate control, and the rate file."""

import math
import shutil
from pathlib import Path

import pytest

from seqloom.errors import CheckpointError, ConfigError, DataError
from seqloom_engine.config.parsing import parse_options
from seqloom_engine.rates.file import EpochData, read_rate_file, write_rate_file
from seqloom_engine.rates.history import History
from tests.engine.toy import assert_close, static

RETURNNS_FILE = Path(__file__).parents[1] / "fixtures" / "train_run" / "out" / "learning_rates"


def rates(errors, **entries):
    """The rate of each epoch, and of one more, if the epochs have these dev scores."""
    history = History(parse_options({"learning_rate": 1.0, **entries}))
    for epoch, error in enumerate(errors, 1):
        history.entry(epoch).scores = (
            error if isinstance(error, dict) else {"dev_loss_a": error, "train_loss_a": -error}
        )
    return [history.get_learning_rate_for_epoch(epoch) for epoch in range(1, len(errors) + 2)]


@pytest.mark.parametrize(
    ("control", "options", "errors", "expected"),
    [
        ("constant", {"learning_rates": [0.3, 0.2]}, [1, 2, 3], [0.3, 0.2, 0.2, 0.2]),
        ("constant", {"learning_rates": {3: 0.2}}, [1, 2, 3], [1, 1, 0.2, 0.2]),
        ("newbob", {}, [10, 9, 8.95, 8, 9], [1, 1, 1, 0.5, 0.5, 0.25]),
        ("newbob", {"learning_rate_growth": 2, "min_learning_rate": 1.5}, [10, 9, 9], [1, 1, 2, 1.5]),
        ("newbob", {"newbob_learning_rate_decay": lambda rate: rate - 0.1}, [1, 1, 1], [1, 1, 0.9, 0.8]),
        ("newbob", {"newbob_relative_error_threshold": -0.6}, [10, 5], [1, 1, 1]),
        (
            "newbob",
            {"newbob_relative_error_threshold": -0.6, "newbob_relative_error_div_by_old": True},
            [10, 5],
            [1, 1, 0.5],
        ),
        (
            "newbob",
            {"learning_rate_control_relative_error_relative_lr": True},
            [100, 100, 100, 99.3],
            [1, 1, 0.5, 0.25, 0.25],
        ),
        ("newbob", {"learning_rate_control_min_num_epochs_per_new_lr": 3}, [1] * 6, [1, 1, 1, 0.5, 0.5, 0.5, 0.25]),
        ("newbob", {"learning_rate_control_error_measure": ["none", "train_loss_a"]}, [10, 5], [1, 1, 0.5]),
        ("newbob", {}, [{"dev_a": 1}, {"dev_b": 1}, {}], [1, 1, 1, 1]),
        ("newbob", {}, [0, 0], [1, 1, 0.5]),
        ("newbob_abs", {}, [100, 99.9, 99.895], [1, 1, 1, 0.5]),
        (
            "newbob_multi_epoch",
            {"newbob_multi_num_epochs": 2},
            [10, 10, 5, 5.1, 5.1, 5.1],
            [1, 1, 0.5, 0.5, 0.5, 0.5, 0.25],
        ),
        (
            "newbob_multi_epoch",
            {
                "newbob_multi_update_interval": 1,
                "newbob_relative_error_grow_threshold": -0.5,
                "learning_rate_growth": 3,
            },
            [10, 9, 3],
            [1, 1, 1, 3],
        ),
    ],
)
def test_control(control, options, errors, expected):
    assert rates(errors, learning_rate_control=control, **options) == pytest.approx(expected)


def test_an_unknown_control():
    with pytest.raises(ConfigError, match="Did you mean 'newbob_multi_epoch'"):
        rates([], learning_rate_control="newbob_multi")


def test_returnns_file_is_read_and_written_back_the_same(tmp_path):
    epochs = read_rate_file(RETURNNS_FILE)
    assert (epochs[2].learning_rate, epochs[2].meta["global_train_step"]) == (0.02, 4)
    assert epochs[1].scores["dev_loss_fer"] == 31 / 117
    write_rate_file(tmp_path / "rates", epochs)
    assert (tmp_path / "rates").read_text() == RETURNNS_FILE.read_text()


def test_other_spellings(tmp_path):
    text = """
    {1: EpochData(learning_rate=np.float64(1e-3), error={'a': nan, 'b': -inf}, meta={'device': 'cpu'}),

     2: EpochData(learningRate=None, error=0.5)}"""
    (tmp_path / "rates").write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    first, second = read_rate_file(tmp_path / "rates").values()
    assert (first.learning_rate, first.meta, first.scores["b"]) == (1e-3, {"device": "cpu"}, -math.inf)
    assert math.isnan(first.scores["a"]) and list(second.scores.values()) == [0.5]


@pytest.mark.parametrize(
    "text",
    ["{1: EpochData(learningRate=open('ran', 'w'), error={})}", "{1: EpochData(", "[]", "{1: 2}", "-" * 100_000 + "1"],
    ids=["code", "cut short", "a list", "no EpochData", "deep"],
)
def test_a_faulty_file_is_refused_and_not_run(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    Path("rates").write_text(text)
    with pytest.raises(DataError, match="learning-rate file rates, line 1: "):
        read_rate_file(Path("rates"))
    assert not Path("ran").exists()


def test_tools_that_evaluate_the_file_can(tmp_path):
    write_rate_file(tmp_path / "rates", {1: EpochData(0.5, {"it's": math.inf}, {"step": 3}), 2: EpochData(0.25)})
    names = {"EpochData": lambda learningRate, error: (learningRate, error), "inf": math.inf}
    assert eval((tmp_path / "rates").read_text(), names) == {
        1: (0.5, {"it's": math.inf, ":meta:step": 3}),
        2: (0.25, {}),
    }


@pytest.mark.parametrize("edit", [{"learning_rates": [0.01, 0.5]}, {"learning_rates": None, "learning_rate": 0.5}])
def test_the_file_overrides_an_edited_config_with_a_warning(toy, capsys, edit):
    toy.train(num_epochs=1, learning_rates=[0.01, 0.01])
    assert "Warning" not in capsys.readouterr().out
    toy.train(**edit)
    assert "gives epoch 2 the learning rate 0.5, but the rate file" in capsys.readouterr().out
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_newbob_resumes_from_the_file_and_needs_it(toy, capsys):
    options = {"learning_rate_control": "newbob_abs", "newbob_error_threshold": -100, "dev": static(toy.seqs)}
    toy.train(num_epochs=3, learning_rate_control_error_measure="dev_los_sq", **options)
    assert "names 'dev_los_sq', but there is no such score" in capsys.readouterr().out
    shutil.move(toy.folder / "net.learning_rates", toy.folder / "moved")
    with pytest.raises(CheckpointError, match="has no scores"):
        toy.train(num_epochs=4, **options)
    toy.train(num_epochs=4, learning_rate_file=toy.folder / "moved", **options)
    assert_close(toy.saved(4), toy.by_hand(4, rate=lambda step: toy.rate * [1, 1, 0.5, 0.25][step // 4])[0])


def test_a_file_left_from_an_earlier_training_is_pointed_out(toy, capsys):
    write_rate_file(toy.folder / "net.learning_rates", {1: EpochData(0.02)})
    toy.train(learning_rate_control="newbob", num_epochs=1)
    assert "gives epoch 1 the learning rate 0.01, but the rate file" in capsys.readouterr().out
