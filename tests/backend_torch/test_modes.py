"""Core under torch's autograd modes, tracers and devices."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import seqloom as sl
from seqloom import Dim, Tensor
from seqloom.errors import BackendError, DTypeError
from seqloom.tensor import packed
from seqloom_torch.kernels.selection import select_or_fill


@pytest.fixture(autouse=True)
def _torch(device):
    sl.select_backend("torch")
    sl.set_default_device(device)
    sl.set_random_seed(0)


def wrapped(raw, lengths, *features, sparse_dim=None):
    batch = Dim(None, name="batch")
    time = Dim(Tensor("sizes", [batch], raw_tensor=lengths), name="time")
    return Tensor("x", [batch, time, *features], sparse_dim=sparse_dim, raw_tensor=raw), time


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_reading_without_gradients_does_not_cut_the_graph(device, mode):
    raw = torch.ones(2, 3, device=device, requires_grad=True)
    x, _ = wrapped(raw, torch.tensor([3, 1]))
    y = packed(x) * 2
    with mode():
        assert y.raw_tensor[0].tolist() == [2, 2, 2]
    sl.reduce_sum(y, axis=y.dims).raw_tensor.backward()
    assert raw.grad.tolist() == [[2, 2, 2], [2, 0, 0]]


def test_a_mask_from_inference_mode_is_not_reused_for_training(device):
    raw = torch.ones(2, 3, device=device, requires_grad=True)
    x, time = wrapped(raw, torch.tensor([2, 1]))
    with torch.inference_mode():
        sl.reduce_mean(x, axis=time)
    sl.reduce_mean(x, axis=time).raw_tensor.sum().backward()
    assert raw.grad.tolist() == [[0.5, 0.5, 0], [1, 0, 0]]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_tracing_a_full_batch_does_not_bake_in_the_skipped_mask(device):
    feature = Dim(4)
    attention = sl.SelfAttention(feature, feature, key_dim_total=feature, value_dim_total=feature, num_heads=2)
    for parameter in attention.parameters():
        parameter.trainable = False

    def pooled(raw, lengths):
        x, time = wrapped(raw, lengths, feature)
        return sl.reduce_mean(attention(x, axis=time), axis=time).raw_tensor

    traced = torch.jit.trace(pooled, (torch.randn(2, 3, 4, device=device), torch.tensor([3, 3])), check_trace=False)
    other = torch.randn(3, 5, 4, device=device), torch.tensor([5, 1, 2])
    torch.testing.assert_close(traced(*other), pooled(*other))


def test_mixing_backends_or_devices_is_named():
    dim = Dim(2)
    with pytest.raises(BackendError, match="backends 'numpy' and 'torch'"):
        sl.ones([dim]) + Tensor("x", [dim], raw_tensor=np.ones(2, "float32"))
    with pytest.raises(BackendError, match="devices cpu and meta"):
        sl.ones([dim], device="meta") + sl.ones([dim], device="cpu")


@pytest.mark.parametrize("value", [0.0, -np.inf, 2.5])
def test_masking_large_arrays_by_their_bits_equals_where(value):
    condition, upstream = torch.rand(300, 1) < 0.5, torch.randn(300, 200)
    x = torch.randn(200, 300).T.masked_fill(~condition, np.nan).requires_grad_()
    y = select_or_fill(condition, x, value)
    assert torch.equal(y, torch.where(condition, x, value))
    y.mul_(1).backward(upstream.masked_fill(~condition, np.nan))
    assert torch.equal(x.grad, upstream * condition)


@pytest.mark.filterwarnings("ignore")
def test_forward_mode_derivatives_pass_the_kernels_that_have_only_a_backward_pass():
    backend, condition, weight = sl.get_backend(), torch.rand(2, 100, 1) < 0.5, torch.randn(200, 1, 3).requires_grad_()
    x, tangent = torch.randn(2, 2, 100, 200)
    with forward_ad.dual_level():
        masked = backend.where(condition, forward_ad.make_dual(x, tangent), 0.0)
        y = backend.conv(masked, weight, None, strides=[1], dilations=[1], padding=[(1, 1)], groups=200)
        expected = torch.conv1d((tangent * condition).mT, weight, padding=1, groups=200).mT
        torch.testing.assert_close(forward_ad.unpack_dual(y).tangent, expected)


def test_gathering_long_rows_copies_the_right_ones(device):
    x = torch.randn(2, 3, 300, device=device, requires_grad=True)
    for indices in ([[2, 0, 2, 1], [1, 1, 0, 2]], [[2, 2]]):
        indices = torch.tensor(indices, device=device)[..., None]
        got, expected = sl.get_backend().take_along(x, indices, 1), x.take_along_dim(indices, 1)
        assert torch.equal(got, expected)
        assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (got, expected)))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_loss_that_was_logged_without_gradients_is_still_trained_on(device, mode):
    raw = torch.ones(2, 3, device=device, requires_grad=True)
    sl.init_train_step_run_ctx()
    wrapped(raw, torch.tensor([3, 1]))[0].mark_as_loss("loss")
    with mode():
        assert sl.get_run_ctx().losses["loss"].get_mean_loss().raw_tensor.item() == 1
    sl.get_run_ctx().total_loss().raw_tensor.backward()
    assert raw.grad.tolist() == [[1, 1, 1], [1, 0, 0]]


def test_sizes_can_be_read_inside_function_transforms(device):
    def total(raw, lengths):
        x, _ = wrapped(raw, lengths)
        return sl.reduce_sum(x, axis=x.dims).raw_tensor

    raw, lengths = torch.ones(2, 3, device=device), torch.tensor([3, 1])
    assert torch.func.grad(total)(raw, lengths).tolist() == [[1, 1, 1], [1, 0, 0]]
    assert torch.func.vmap(total)(raw[:, None], lengths[:, None]).tolist() == [3, 1]


def test_a_convolution_names_an_input_of_the_wrong_dtype(device):
    feature = Dim(2)
    x, time = wrapped(torch.ones(2, 3, 2, dtype=torch.float64, device=device), torch.tensor([3, 1]), feature)
    with pytest.raises(DTypeError, match="has float32 weights"):
        sl.Conv1d(feature, Dim(3), 3, padding="same")(x, in_spatial_dim=time)


def test_torchs_checkpoint_can_stop_its_recomputation_inside_an_op(device):
    time, feature = Dim(3), Dim(2)
    layer, raw = sl.Linear(feature, feature), torch.randn(3, 2, device=device, requires_grad=True)
    for last in (layer, lambda x: sl.maximum(x, torch.tensor(0.3))):

        def run(raw, last=last):
            with torch.autocast(raw.device.type, torch.bfloat16):
                return last(layer(sl.convert_to_tensor(raw, dims=[time, feature]))).raw_tensor

        recomputed = checkpoint(run, raw, use_reentrant=False)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), raw) for y in (recomputed, run(raw))))
