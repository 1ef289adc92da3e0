"""Whichever op gets something else in place of a tensor or a dim, it either copes or raises an error of ours."""

import inspect

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import DimError, DTypeError
from tests.core.registry import CASES
from tests.core.registry.inputs import FEATURE, Inputs, Storage, draw_sequences, to_backend

OPS = [
    (module, name)
    for module in (sl, sl.audio, sl.nested)
    for name in module.__all__
    if inspect.isfunction(op := vars(module).get(name)) and op.__module__.startswith(("seqloom.ops", "seqloom.audio"))
]


def registered_calls(monkeypatch):
    """The first call of each op with each set of keywords in the registry."""
    calls = {}

    def recording(op):
        def call(*args, **kwargs):
            calls.setdefault((op, len(args), *kwargs), (op, args, kwargs))
            return op(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        for module, name in OPS:
            patch.setattr(module, name, recording(getattr(module, name)))
        for case in CASES.values():
            if case.build is None:
                case.call(Inputs(to_backend(Storage().arrays(draw_sequences(case.min_length))), Storage()))
    return calls.values()


def mistakes_for(value):
    if isinstance(value, sl.Tensor):
        return [(value, FEATURE), np.zeros((2, 3), "float32"), None, value.copy_template()]
    if isinstance(value, sl.Dim):
        return [1, "time", sl.Dim(7, name="unrelated")]
    if isinstance(value, list | tuple) and value:
        return [type(value)([wrong, *value[1:]]) for wrong in mistakes_for(value[0])]
    return []


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_wrong_argument_ends_in_a_foreign_exception(backend, monkeypatch):
    if backend != "numpy":
        pytest.skip("The checks are the same on every backend, and NumPy is the quickest.")
    foreign, refused = set(), 0
    for op, args, kwargs in registered_calls(monkeypatch):
        if op in (sl.scan, sl.while_loop):  # They hand the state to the user's functions.
            continue
        for key, value in [*enumerate(args), *kwargs.items()]:
            for wrong in mistakes_for(value):
                changed = [wrong if key == i else arg for i, arg in enumerate(args)]
                try:
                    op(*changed, **{name: wrong if key == name else arg for name, arg in kwargs.items()})
                except sl.SeqloomError:
                    refused += 1
                except Exception as error:
                    foreign.add(f"{op.__name__}, {key}={str(wrong)[:30]!r}: {error!r:.80}")
    assert not foreign, "\n".join(sorted(foreign))
    assert refused > 1000


def test_a_result_that_was_not_unpacked(d):
    merged = sl.merge_dims(d.x, dims=[d.time, FEATURE])
    for op in (sl.reduce_sum, sl.reduce_mean, sl.reduce_max, sl.softmax, sl.unstack):
        with pytest.raises(DTypeError, match=rf"^{op.__name__} needs Tensor for .*, but got \(Tensor.*Unpack"):
            op(merged, axis=FEATURE)


def test_a_raw_array_is_not_shown(d):
    with pytest.raises(DTypeError, match=r"needs Tensor for source, but got an array of .*sl.convert_to_tensor"):
        sl.cumsum(d.x.raw_tensor, spatial_dim=d.time)


def test_a_number_in_place_of_a_dim(d):
    with pytest.raises(DimError, match=r"ctc_greedy_decode needs Dim \| None for wb_target_dim, but got 5"):
        sl.ctc_greedy_decode(d.logits, in_spatial_dim=d.time, blank_index=0, wb_target_dim=5)


def test_other_exceptions_pass(d):
    with pytest.raises(ZeroDivisionError):
        sl.gating(d.x, gate_func=lambda x: 1 / 0)
    with pytest.raises(TypeError, match="unexpected keyword argument 'dim'"):
        sl.cumsum(d.x, dim=d.time)
