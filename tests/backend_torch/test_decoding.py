"""A decoder's steps under torch's modes, each of which decides anew whether NumPy may hold or compute an array."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import seqloom as sl
from seqloom_torch.kernels import few_queries
from tests.core.nn import formulas
from tests.core.nn.support import FEATURE, HIDDEN, assert_close, randomize

BEAM = sl.Dim(2, name="beam")
INPUTS = np.random.default_rng(0).normal(size=(3, 2, 6)).astype("float32")


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("hiding", ["nothing", "mask", "bias", "both"])
@torch.no_grad()
def test_few_queries_on_one_thread(one_thread, hiding):
    rng = np.random.default_rng(0)
    q, k, v, bias = (rng.normal(size=(2, 3, *shape)).astype("float32") for shape in [(4, 8), (5, 8), (5, 6), (4, 5)])
    mask = np.arange(5) < np.array([2, 5]).reshape(2, 1, 1, 1)
    given = {"nothing": {}, "mask": {"mask": mask}, "bias": {"bias": bias}, "both": {"mask": mask, "bias": bias}}[
        hiding
    ]
    weights = np.exp(0.3 * q @ k.swapaxes(2, 3) + given.get("bias", 0)) * given.get("mask", 1)
    q, k, values = map(torch.from_numpy, (q, k, v))
    assert few_queries.pays(q, k)
    options = {name: torch.from_numpy(x) for name, x in given.items()}
    result = sl.get_backend("torch").attention(q, k, values, scale=0.3, **options)
    assert_close(result.numpy(), weights / weights.sum(3, keepdims=True) @ v)


@pytest.fixture
def decoding(one_thread):
    """The last of three steps as a function of its input, and the same by the formula, for the first hypothesis."""
    sl.select_backend("torch")
    module = sl.CausalSelfAttention(FEATURE, HIDDEN, key_dim_total=8, value_dim_total=8, num_heads=2, with_bias=False)
    weights, state = randomize(module), None
    for parameter in module.parameters():
        parameter.trainable = False  # torch.jit.trace takes them as constants.

    def step(x):
        return module(sl.convert_to_tensor(x, dims=[BEAM, FEATURE]), sl.single_step_dim, state=state)

    with torch.inference_mode():
        for x in INPUTS[:2]:
            _, state = step(x)
    return lambda x: step(x)[0].raw_tensor[0], lambda x: formulas.self_attention(np.r_[INPUTS[:2, 0], x[:1]], weights)[
        -1
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "mode", ["no_grad", "autocast", "jit", "vmap", pytest.param("compile", marks=pytest.mark.slow)]
)
@torch.no_grad()
def test_a_cached_state_goes_on_in_any_mode(decoding, mode):
    (step, formula), other = decoding, torch.zeros(2, 6)
    if mode == "jit":
        step = torch.jit.trace(step, other, check_trace=False)  # Only the first call has to read the cache.
    elif mode == "compile":
        step = torch.compile(step, backend="eager")
        step(other)
    elif mode == "vmap":
        step = lambda x, step=step: torch.vmap(step)(torch.stack([other, x]))[1]  # noqa: E731
    with torch.autocast("cpu", enabled=mode == "autocast"):
        result = step(torch.from_numpy(INPUTS[2]))
    assert_close(result.float().numpy(), formula(INPUTS[2]), 5e-2 if mode == "autocast" else 2e-5)


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_forward_mode_derivatives_survive(decoding):
    (step, formula), x = decoding, INPUTS[2].astype("float64")
    with forward_ad.dual_level(), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        result = step(forward_ad.make_dual(torch.from_numpy(INPUTS[2]), torch.ones(2, 6)))
        assert_close(forward_ad.unpack_dual(result).tangent.numpy(), (formula(x + 1e-5) - formula(x - 1e-5)) / 2e-5)


def test_a_step_without_gradients_does_not_cut_the_encoders_graph():
    sl.select_backend("torch")
    module = sl.CrossAttention(FEATURE, FEATURE, HIDDEN, key_dim_total=8, value_dim_total=8, num_heads=2)
    time, query = sl.Dim(3), sl.convert_to_tensor(INPUTS[0], dims=[BEAM, FEATURE])

    def gradient(search_first):
        frames = torch.tensor(INPUTS[:, 0], requires_grad=True)
        encoder = module.transform_encoder(sl.convert_to_tensor(frames, dims=[time, FEATURE]), axis=time)
        if search_first:
            with torch.inference_mode():
                module(query, encoder)
        return torch.autograd.grad(module(query, encoder).raw_tensor.sum(), frames)[0].numpy()

    assert_close(gradient(search_first=True), gradient(search_first=False))
