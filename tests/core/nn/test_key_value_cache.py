"""Single steps without gradients keep their keys and values in a shared cache, of which nothing may show."""

import copy
import pickle

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import DimError
from seqloom.ops.attention import ancestry
from tests.core.nn import formulas
from tests.core.nn.support import FEATURE, HIDDEN, Batch, assert_close, gradients, randomize, values

SIZES = {"key_dim_total": HIDDEN, "value_dim_total": FEATURE, "num_heads": 2}


@pytest.fixture
def cached(backend):
    """A backend that uses the cache, in the mode in which it does."""
    backend = sl.get_backend()
    with backend.inference():
        if backend.host_view(sl.zeros([FEATURE]).raw_tensor) is None:
            pytest.skip("this backend or device keeps plain arrays")
        yield


class Hypotheses:
    """A state of an attention over ``dims``, and beside it in plain lists what each hypothesis has read."""

    def __init__(self, dims, *, rotary=False, seed=0):
        self.module = (sl.RotaryPosCausalSelfAttention if rotary else sl.CausalSelfAttention)(FEATURE, HIDDEN, **SIZES)
        self.weights, self.positions = randomize(self.module), "rotary" if rotary else None
        self.dims, self.rng = list(dims), np.random.default_rng(seed)
        self.state = self.module.default_initial_state(batch_dims=dims)
        self.read = {index: [] for index in self.indices()}

    def indices(self):
        return np.ndindex(*(dim.width for dim in self.dims))

    def step(self, spoiled=None):
        """Read one random vector each, and compare the results with the formula."""
        x = self.rng.normal(size=[dim.width for dim in (*self.dims, FEATURE)]).astype("float32")
        if spoiled is not None:
            x[spoiled] = np.nan
        source = sl.convert_to_tensor(x, dims=[*self.dims, FEATURE])
        result, self.state = self.module(source, sl.single_step_dim, state=self.state)
        self.read = {index: [*past, x[index]] for index, past in self.read.items()}
        result, options = values(result, *self.dims, HIDDEN), {"key_size": 4, "positions": self.positions}
        for index, past in self.read.items():
            expected = formulas.self_attention(np.array(past, "float64"), self.weights, **options)[-1]
            np.testing.assert_allclose(result[index], expected, atol=2e-5)

    def gather(self, axis, picks, matched=()):
        """``picks`` are ``[*matched, the dim that replaces axis]``, all given by their places in ``dims``."""
        picks, new = np.array(picks, "int32"), sl.Dim(np.shape(picks)[-1], name="picked")
        dims = [*(self.dims[place] for place in matched), new]
        self.state = sl.nested.gather_nested(
            self.state, indices=sl.convert_to_tensor(picks, dims=dims, sparse_dim=self.dims[axis])
        )
        self.dims = [*self.dims[:axis], new, *self.dims[axis + 1 :]]
        self.read = {
            i: self.read[(*i[:axis], picks[(*(i[place] for place in matched), i[axis])], *i[axis + 1 :])]
            for i in self.indices()
        }

    def reorder(self, batch, beam, width=None):
        shape = (self.dims[batch].width, width or self.dims[beam].width)
        self.gather(beam, self.rng.integers(self.dims[beam].width, size=shape), [batch])

    def assert_state(self):
        """Look at the state as a user's op would."""
        heads, history = self.module.num_heads, self.state.accum_axis
        k = values(self.state.k_accum, *self.dims, history, heads, self.module.key_dim_per_head)
        v = values(self.state.v_accum, *self.dims, history, heads, self.module.value_dim_per_head)
        for index, past in self.read.items():
            fused = formulas.linear(np.array(past), self.weights / "qkv").reshape(len(past), 2, -1)
            assert_close(np.concatenate([k[index], v[index]], -1)[: len(past)], fused[..., 4:])

    @property
    def slots(self):
        return self.state.k_accum.cache.ancestry


@pytest.mark.parametrize("seed", range(8))
def test_any_series_of_steps_reorderings_and_returns_to_old_states(cached, seed):
    batch, beam = (0, 1) if seed % 2 else (1, 0)
    now = Hypotheses([sl.Dim(3, name="first"), sl.Dim(2, name="second")], rotary=seed % 4 > 1, seed=seed)
    earlier, rng = [], now.rng
    for _ in range(24):
        now.step()
        earlier.append(copy.copy(now))
        action = rng.choice(["reorder", "resize", "drop", "return", "look", "none"], p=[0.5, *[0.1] * 5])
        if action in ("reorder", "resize"):
            now.reorder(batch, beam, rng.integers(1, 5) if action == "resize" else None)
        elif action == "drop":
            now.gather(batch, rng.integers(now.dims[batch].width, size=rng.integers(1, 4)))
        elif action == "return":
            now = copy.copy(earlier[rng.integers(len(earlier))])
        elif action == "look":
            now.assert_state()
    for then in earlier:
        then.assert_state()


@pytest.mark.parametrize("beam_first", [False, True])
def test_a_beam_shares_its_slots_and_drops_those_of_dead_hypotheses(cached, beam_first):
    batch, beam = (1, 0) if beam_first else (0, 1)
    search = Hypotheses([sl.Dim(size) for size in ((4, 2) if beam_first else (2, 4))])
    for _ in range(30):
        search.step()
        search.gather(beam, [[0, 0, 0, 1]] * 2, [batch])
    assert search.slots.count == 2
    assert search.slots.used < 30 * 4 * 0.6


def test_batch_and_beam_in_one_dim(cached):
    search = Hypotheses([sl.Dim(6)])
    for _ in range(4):
        search.step()
        search.gather(0, [1, 1, 1, 5, 5, 3])
    assert search.slots.count == 2
    search.assert_state()


def test_hypotheses_that_go_their_own_ways_get_rows_of_their_own(cached):
    samples = Hypotheses([sl.Dim(1)])
    samples.step()
    samples.gather(0, [0, 0, 0])
    for _ in range(12):
        samples.step()
    assert (samples.slots.count, samples.slots.used) == (3, 13)


def test_a_beam_that_is_too_wide_to_share(cached):
    search = Hypotheses([sl.Dim(1), sl.Dim(1)])
    for _ in range(3):
        search.reorder(0, 1, ancestry.MAX_SHARERS + 1)
        search.step()
    assert search.slots.sharers == 1


def test_greedy_steps_seldom_copy(cached):
    greedy, stores = Hypotheses([]), []
    for _ in range(40):
        greedy.step()
        stores.append(greedy.state.k_accum.cache.store)
    assert len({id(store) for store in stores}) <= 4


@pytest.mark.parametrize("rotary", [False, True])
def test_a_beam_after_prompts_of_different_lengths(cached, rotary):
    prompts = Batch((3, 0, 1))
    prompts.x.raw_tensor[1:, 1:] = np.nan
    search = Hypotheses([prompts.batch, sl.Dim(1)], rotary=rotary)
    _, search.state = search.module(sl.expand_dim(prompts.x, search.dims[1]), prompts.time)
    search.read = {(i, 0): list(row) for i, row in enumerate(prompts.rows)}
    for step in range(12):
        search.step()
        search.reorder(0, 1, 3)
        if step == 9:
            assert search.slots.count == 3
            search.gather(0, [2, 1])
    search.assert_state()


@pytest.mark.filterwarnings("ignore:invalid value")
def test_one_hypothesis_nan_stays_its_own(cached):
    search = Hypotheses([sl.Dim(1)])
    search.step()
    search.gather(0, [0, 0, 0])
    search.step(spoiled=1)
    search.step()


def test_writing_to_a_state_changes_that_state_alone(cached):
    first = Hypotheses([sl.Dim(2)])
    first.step()
    second = copy.copy(first)
    second.step()
    first.state.v_accum.raw_tensor[...] = 0
    second.assert_state()
    x = sl.zeros([*first.dims, FEATURE])
    assert not values(first.module(x, sl.single_step_dim, state=first.state)[1].v_accum)[:, 0].any()


def test_a_state_can_be_described_copied_and_pickled(cached):
    search = Hypotheses([sl.Dim(2)])
    past = search.state.accum_axis
    search.step()
    keys, module = search.state.k_accum, search.module
    assert keys.dims == (search.dims[0], past + 1, module.num_heads, module.key_dim_per_head)
    assert (keys.dtype, keys.device, "float32" in repr(keys), hasattr(keys, "cache")) == ("float32", "cpu", True, True)
    assert_close(pickle.loads(pickle.dumps(search.state.v_accum)), values(search.state.v_accum))
    search.state = copy.deepcopy(search.state)
    search.step()


def test_indices_out_of_range_are_named(cached):
    search = Hypotheses([sl.Dim(2)])
    search.step()
    with pytest.raises(DimError, match="got the index 2"):
        search.gather(0, [0, 2])


def test_gradients_flow_through_steps_that_follow_cached_ones(training_backend):
    search = Hypotheses([sl.Dim(1)])
    with sl.get_backend().inference():
        search.step()
        search.gather(0, [0, 0])
    inputs = np.random.default_rng(1).normal(size=(2, 6))

    def total(x):
        _, state = search.module(x, sl.single_step_dim, state=search.state)
        result, _ = search.module(sl.ones(x.dims), sl.single_step_dim, state=state)
        return sl.reduce_sum(result, axis=result.dims)

    def formula(x):
        return formulas.self_attention(np.array([*search.read[0,], x, np.ones(6)]), search.weights, key_size=4)[
            -1
        ].sum()

    (gradient,) = gradients(total, sl.convert_to_tensor(inputs.astype("float32"), dims=[*search.dims, FEATURE]))
    expected = [[(formula(x + step) - formula(x - step)) / 2e-5 for step in 1e-5 * np.eye(6)] for x in inputs]
    assert_close(gradient, expected, 1e-4)
