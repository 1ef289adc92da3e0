"""``returnn.util`` and ``returnn.log``."""

import copy
import io
import operator
import sys

import pytest

from returnn.log import log
from returnn.tensor import Dim
from returnn.util import basic, better_exchook
from returnn.util.basic import DictRefKeys, FrozenDict, NumbersDict
from returnn.util.collect_outputs_dict import CollectOutputsDict
from returnn.util.math import ceil_div, next_power_of_two


def test_sizes_and_times():
    assert [basic.human_size(n) for n in (800, 801, 123456, 10**16)] == ["800", "0.8K", "123.5K", "10000.0T"]
    assert [basic.human_bytes_size(n) for n in (801, 999, 5e9)] == ["801B", "1.0KB", "4.7GB"]
    assert [basic.hms_fraction(s) for s in (0, 59.99999, 3700.123456)] == [
        "0:00:00.0000",
        "0:01:00.0000",
        "1:01:40.1235",
    ]


def test_arithmetic():
    assert [next_power_of_two(n) for n in range(1, 6)] == [1, 2, 4, 4, 8]
    assert (ceil_div(7, 2), ceil_div(6, 2), basic.prod([]), basic.prod([2, 3])) == (4, 3, 1, 6)
    a, b = Dim(2), Dim(3)
    assert basic.prod([a, b]) == a * b


def test_the_epoch_in_a_name():
    names = ("a.1/epoch.012.opt.pt", "a.1.b.007", "a.1/x.pt")
    assert [basic.model_epoch_from_filename(name) for name in names] == [12, 7, None]


def test_json_with_comments():
    assert basic.load_json(content='{"a": "x//y", // one\n /* two */ "b": 1}') == {"a": "x//y", "b": 1}


def test_the_login_name_is_not_taken_from_the_environment(monkeypatch):
    name = basic.get_login_username()
    monkeypatch.setenv("LOGNAME", name + "x")
    assert basic.get_login_username() == name


def test_numbers_dict():
    lengths = NumbersDict({"a": 4, "b": 1})
    assert (2 * lengths - {"a": 1, "c": 2}).dict == {"a": 7, "b": 2, "c": -2}
    assert NumbersDict.max([lengths, 3]).dict == {"a": 4, "b": 3} and NumbersDict(5)["any"] == 5
    assert lengths.any_compare(3, operator.gt) and not lengths.any_compare({"b": 3}, operator.gt)
    assert (lengths.max_value(), lengths.min_value()) == (4, 1) and lengths == lengths.copy() != lengths + 1


def test_dicts():
    key, equal = [], []
    by_identity = DictRefKeys([(key, 1)])
    assert by_identity[key] == 1 and equal not in by_identity
    frozen = FrozenDict(a=1)
    assert {frozen: 2}[copy.deepcopy(frozen)] == 2
    with pytest.raises(ValueError, match="cannot be changed"):
        frozen["b"] = 1
    assert CollectOutputsDict({"ab": 1, "c": 2}, allowed_key_patterns=["a*"]) == {"ab": 1}


def test_the_log_streams_follow_the_verbosity(capsys):
    log.initialize(verbosity=[4])
    for verbosity in (1, 4, 5):
        print("100%", verbosity, file=log.v[verbosity])
    assert capsys.readouterr().out == "100% 1\n100% 4\n" and log.verbose[4:] == [True, False]


def test_the_exception_hook_shows_variables(monkeypatch, capsys):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    better_exchook.install()
    with pytest.raises(ZeroDivisionError) as failure:
        (lambda divisor: 1 / divisor)(0)
    sys.excepthook(failure.type, failure.value, failure.tb)
    assert "divisor = 0" in capsys.readouterr().err


def test_the_debug_shell_sees_the_variables(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("print(a + b)\n"))
    better_exchook.debug_shell({"a": 1}, {"a": 0, "b": 41})
    assert "42" in capsys.readouterr().out
