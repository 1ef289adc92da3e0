"""The LSTM layers."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, DimError
from tests.core.nn import formulas
from tests.core.nn.support import FEATURE, HIDDEN, Batch, assert_close, randomize, training, values

ZONEOUT = {"zoneout_factor_cell": 0.2, "zoneout_factor_output": 0.3}
LAYERS = {
    "plain": (sl.LSTM, {}, {}),
    "no bias": (sl.LSTM, {"with_bias": False}, {}),
    "zoneout": (
        sl.ZoneoutLSTM,
        {**ZONEOUT, "forget_bias": 1.0, "parts_order": "jifo"},
        {"zoneout_c": 0.2, "zoneout_h": 0.3, "forget_bias": 1, "order": "cifo"},
    ),
    "output before zoneout": (
        sl.ZoneoutLSTM,
        {**ZONEOUT, "use_zoneout_output": False},
        {"zoneout_c": 0.2, "zoneout_h": 0.3, "output_after_zoneout": False},
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_whole_sequences_and_single_steps(backend, name):
    cls, options, formula_options = LAYERS[name]
    batch, lstm = Batch((4, 0, 1)), cls(FEATURE, HIDDEN, **options)
    w, first = randomize(lstm), np.random.default_rng(2).normal(size=(2, 3, 8)).astype("float32")
    h, c = (sl.convert_to_tensor(x, dims=[batch.batch, HIDDEN]) for x in first)
    expected = [formulas.lstm(x, w, *first[:, n], **formula_options) for n, x in enumerate(batch.rows)]
    result, last = lstm(batch.x, state=sl.LstmState(h=h, c=c), spatial_dim=batch.time)
    assert (result.dims, result.feature_dim) == ((batch.time, batch.batch, HIDDEN), HIDDEN)
    assert_close(result, np.stack([np.pad(y, [(0, 4 - len(y)), (0, 0)]) for y, _, _ in expected], 1))
    assert_close(last.h, [h for _, h, _ in expected])
    assert_close(last.c, [c for _, _, c in expected])
    state = sl.LstmState(h=h, c=c)
    for frame, wanted in zip(sl.unstack(batch.x, axis=batch.time), expected[0][0], strict=True):
        y, state = lstm(frame, state=state, spatial_dim=sl.single_step_dim)
        assert_close(values(y)[0], wanted)


@pytest.mark.parametrize("cls", [sl.LSTM, sl.ZoneoutLSTM])
def test_no_state_is_zeros(backend, cls):
    batch, lstm = Batch(), cls(FEATURE, HIDDEN)
    w = randomize(lstm)
    expected = [formulas.lstm(x, w, np.zeros(8), np.zeros(8))[0] for x in batch.rows]
    batch.assert_rows(lstm(batch.x, state=None, spatial_dim=batch.time)[0], expected)
    first, _ = lstm(sl.gather(batch.x, indices=0, axis=batch.time), state=None, spatial_dim=sl.single_step_dim)
    assert_close(first, [y[0] for y in expected])


@pytest.mark.parametrize("cls", [sl.LSTM, sl.ZoneoutLSTM])
def test_any_batch_dims(backend, cls):
    quarter, beam = sl.Dim(2, name="quarter"), sl.Dim(3, name="beam")
    batch, lstm = Batch(features=4 * quarter), cls(4 * quarter, quarter)
    w = randomize(lstm)
    expected = [formulas.lstm(x, w, np.zeros(2), np.zeros(2))[0] for x in batch.rows]
    result, _ = lstm(batch.x, state=lstm.default_initial_state(batch_dims=[beam]), spatial_dim=batch.time)
    batch.assert_rows(sl.gather(result, indices=2, axis=beam), expected)
    time = sl.Dim(5, name="time")
    alone = sl.convert_to_tensor(batch.padded[0], dims=[time, 4 * quarter])
    assert_close(lstm(alone, state=lstm.default_initial_state(batch_dims=[]), spatial_dim=time)[0], expected[0])


def test_in_training_each_unit_keeps_its_old_value_or_takes_the_new(backend):
    wide, rows = sl.Dim(200, name="wide"), sl.Dim(2, name="rows")
    lstm = sl.ZoneoutLSTM(FEATURE, wide, zoneout_factor_cell=0.25)
    w, old = randomize(lstm), sl.LstmState(h=sl.zeros([rows, wide]), c=sl.ones([rows, wide]))
    with training():
        c = values(lstm(sl.ones([rows, FEATURE]), state=old, spatial_dim=sl.single_step_dim)[1].c)
    kept = c == 1
    assert_close(c, np.where(kept, 1, formulas.lstm(np.ones((1, 6)), w, np.zeros(200), np.ones(200))[2]))
    assert kept.mean() == pytest.approx(0.25, abs=0.1) and (kept[0] == kept[1]).all()


def test_mistakes_are_named():
    batch, lstm = Batch(), sl.LSTM(HIDDEN, HIDDEN)
    with pytest.raises(DimError, match=r"LSTM needs the dim 'hidden'\(8\), but the input"):
        lstm(batch.x, state=lstm.default_initial_state(batch_dims=[]), spatial_dim=batch.time)
    with pytest.raises(ArgumentError, match="parts_order"):
        sl.ZoneoutLSTM(FEATURE, HIDDEN, parts_order="ifgc")
