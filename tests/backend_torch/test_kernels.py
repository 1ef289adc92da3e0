"""The CPU kernels that have a backward pass or a plan of their own, against the compositions that autograd derives."""

import pytest
import torch

from seqloom.backend import Backend
from seqloom_torch.backend import TorchBackend
from seqloom_torch.kernels import lstm


def with_gradients(results, inputs):
    torch.manual_seed(2)
    loss = sum((result * torch.randn(result.shape)).sum() for result in results)
    return [*results, *torch.autograd.grad(loss, inputs)]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.4])
@pytest.mark.parametrize("encodings", [1, 2])
def test_attention_by_distance(causal, dropout, encodings):
    torch.manual_seed(0)
    lengths = [5, 1, 7, 2]
    shapes = [(15, 2, 3), (15, 2, 3), (15, 2, 4), (15, 2, 3), (encodings, 3, 15)]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def run(kernel):
        torch.manual_seed(1)
        options = {"scale": 0.6, "by_distance": tuple(inputs[3:]), "causal": causal, "dropout": dropout}
        return with_gradients([kernel(TorchBackend(), *inputs[:3], lengths, lengths, **options)], inputs)

    torch.testing.assert_close(run(TorchBackend.packed_attention), run(Backend.packed_attention))


def test_an_lstm_skips_most_of_the_padding(monkeypatch):
    torch.manual_seed(0)
    lengths = torch.tensor([0, 1, 2] * 8 + [30] * 3 + [9] * 6, dtype=torch.int32)[torch.randperm(33)]
    x, h, c, *weights = inputs = [
        torch.randn(shape, requires_grad=True) for shape in [(30, 33, 2), (33, 3), (33, 3), (12, 2), (12, 3), (12,)]
    ]
    frames, fused = [], torch.lstm
    monkeypatch.setattr(torch, "lstm", lambda x, *others: frames.append(x.shape[:2].numel()) or fused(x, *others))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(lstm, "_PRODUCTS_PER_CALL", 0)
    actual, expected = (
        with_gradients(kernel(TorchBackend(), x, lengths, h, c, *weights), inputs)
        for kernel in (TorchBackend.lstm, Backend.lstm)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert sum(frames) < 30 * 33 / 2


@pytest.mark.parametrize("autocast", [False, True])
def test_a_wide_depthwise_convolution_in_bfloat16_returns(autocast):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 33, 16).bfloat16(), torch.randn(16, 1, 31).bfloat16()
    expected = torch.conv1d(x.double().mT, weight.double(), padding=15, groups=16).mT
    operands = (x.float(), weight.float()) if autocast else (x, weight)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        y = TorchBackend().conv(*operands, None, strides=[1], dilations=[1], padding=[(15, 15)], groups=16)
    torch.testing.assert_close(y, expected.bfloat16())


def test_no_label_is_skipped():
    with pytest.raises(IndexError):
        TorchBackend().cross_entropy(torch.zeros(1, 3), torch.tensor([-100]))


def test_an_empty_batch_has_results_and_gradients_of_the_right_shape():
    x, none = torch.zeros(0, 5, 4, requires_grad=True), torch.zeros(0, dtype=torch.int32)
    losses = TorchBackend().ctc_loss(x, none.reshape(0, 2), none, none, blank=0, normalize=True)
    spectrum = TorchBackend().rfft(x, 2**30)
    assert (losses.shape, spectrum.shape, spectrum.dtype) == ((0,), (0, 5, 2**29 + 1), torch.complex64)
    assert [torch.autograd.grad(y.abs().sum(), x)[0].shape for y in (losses, spectrum)] == [x.shape] * 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_an_lstm_takes_float32_under_autocast_on_any_cpu(dtype):
    backend, generator = TorchBackend(), torch.Generator().manual_seed(0)
    x, h, c, ff, rec = (
        torch.rand(shape, generator=generator) - 0.5 for shape in ((3, 2, 4), (2, 2), (2, 2), (8, 4), (8, 2))
    )
    arguments = x, torch.tensor([3, 1]), h, c, ff, rec, None
    with torch.autocast("cpu", dtype):
        actual = backend.lstm(*arguments)
    for got, expected in zip(actual, Backend.lstm(backend, *arguments), strict=True):
        torch.testing.assert_close(got.float(), expected, atol=0.02, rtol=0)
