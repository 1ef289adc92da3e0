"""The learning-rate file, as people edit it."""

import pytest

from seqloom.errors import DataError
from seqloom_engine.rates.file import EpochData, read_rate_file
from tests.fuzzing.quick import assert_finds_nothing


def rates(tmp_path, text):
    (tmp_path / "rates").write_text(text)
    return read_rate_file(tmp_path / "rates")


def test_arguments_may_go_by_position_and_a_file_may_be_blank(tmp_path):
    text = "{2: EpochData(1, {'a': 3, 'b': None, ':meta:c': 'd'}),  # Why not?\n1: EpochData(float('inf'))}"
    assert rates(tmp_path, text) == {2: EpochData(1.0, {"a": 3.0}, {"c": "d"}), 1: EpochData(float("inf"))}
    assert rates(tmp_path, "\n \n") == {}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("1: EpochData(0.1)", "epoch 1 is there twice"),
        ("'2': EpochData(0.1)", "expected an epoch's number"),
        ("2: EpochData(learningrate=0.1)", "Did you mean 'learningRate'"),
        ("2: EpochData(0.1, learning_rate=0.2)", "takes one learningRate"),
        ("2: EpochData(error={}, error={})", "error is given twice"),
        ("2: EpochData(learningRate=0,001, error={})", "expected name=value, but found '001'"),
        ("2: EpochData(learningRate=0.1 / 2)", "found '/'"),
        ("2: EpochData(learningRate='0.1')", "learningRate must be a number"),
        ("2: EpochData(0.1, {'a': True})", "a must be a number"),
        ("2: EpochData(0.1, [0.5])", "error must be a dict"),
    ],
)
def test_a_slip_is_named_with_its_line(tmp_path, entry, message):
    with pytest.raises(DataError, match=f"rates, line 3: .*{message}"):
        rates(tmp_path, f"{{\n1: EpochData(0.1),\n{entry},\n}}")


def test_the_size_is_limited(tmp_path):
    with (tmp_path / "rates").open("wb") as file:
        file.truncate(32 * 2**20 + 1)
    with pytest.raises(DataError, match="larger than the 32 MiB"):
        read_rate_file(tmp_path / "rates")


def test_the_fuzzer_finds_nothing():
    assert_finds_nothing("rates", 1000)
