"""What training on a GPU rests on. Where there is none, the meta device and a stand-in kernel check the logic."""

import inspect
import itertools

import numpy as np
import pytest
import torch
from torch.nn.attention import varlen as torch_varlen
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import seqloom as sl
from seqloom.training import Compilation, StepInfo
from seqloom_torch.backend import TorchBackend
from seqloom_torch.kernels import varlen
from seqloom_torch.training import trainer
from tests.engine.small_models import Conformer, Learner, Recurrent, Transformer, assert_trains_alike, make_feed


class OneDevice(TorchDispatchMode):
    """Not every kernel of the meta device refuses an array from the host, as a GPU's does."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        devices = {x.device.type for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.ndim}
        assert len(devices) < 2, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("packing", [True, False])
@pytest.mark.parametrize("model", [Conformer, Transformer, Recurrent])
def test_a_training_step_mixes_no_devices_and_reads_nothing_back(monkeypatch, model, packing):
    # Arrays on the meta device have no values, so any read raises. Only the scores may be read, once they are there.
    def ctc_loss(log_probs, labels, lengths, label_lengths, *_, **__):
        assert labels.is_meta and lengths.is_cpu and label_lengths.is_cpu
        return log_probs.sum((0, 2))

    monkeypatch.setattr(trainer, "start_reading", lambda scalars: lambda: [0.0] * len(scalars))
    monkeypatch.setattr(torch.nn.functional, "ctc_loss", ctc_loss)  # The meta device has no gradient for it.
    learner = Learner("torch", model, "adamw", {"gradient_clip_global_norm": 1.0}, device="meta")
    info = StepInfo(epoch=1, step=0, seed=0, train_flag=True)
    with sl.switches_ctx(packing=packing), OneDevice():
        learner.trainer.train_step(learner.step, make_feed([19, 8, 12]), info, counts=None, update_follows=True)
        learner.trainer.update(seed=0)
    (loss,) = sl.get_run_ctx().losses.values()
    assert model is Conformer or sl.is_packed(loss.loss) == packing
    states = [learner.trainer.updater.optimizer.state[p] for p in learner.trainer.module.parameters()]
    assert all(state["exp_avg"].is_meta and state["step"] == 1 for state in states)


def test_attention_hands_the_kernel_the_right_offsets(monkeypatch):
    def stand_in(*arguments, **keywords):
        given = signature.bind(*arguments, **keywords).arguments
        assert given["cu_seq_q"].dtype == given["cu_seq_k"].dtype == torch.int32
        assert given["max_q"] >= given["cu_seq_q"].diff().max() and given["max_k"] >= given["cu_seq_k"].diff().max()
        calls.append(causal := {(-1, -1): False, (-1, 0): True}[given["window_size"]])
        rows, columns = (itertools.pairwise(given[name].tolist()) for name in ("cu_seq_q", "cu_seq_k"))
        query, keys, values = (given[name].transpose(0, 1) for name in ("query", "key", "value"))
        attend = torch.nn.functional.scaled_dot_product_attention
        results = [
            attend(query[:, a:b], keys[:, c:d], values[:, c:d], is_causal=causal, scale=given["scale"])
            for (a, b), (c, d) in zip(rows, columns, strict=True)
        ]
        return torch.cat(results, 1).transpose(0, 1)

    calls, signature = [], inspect.signature(torch_varlen.varlen_attn)
    feeds, reference = [make_feed([5, 0, 9, 3], [2, 4, 6, 0])], Learner("torch", Transformer, device="cpu")
    with sl.switches_ctx(packing=False):
        expected = reference.train(feeds[0])
    monkeypatch.setattr(torch_varlen, "varlen_attn", stand_in)
    monkeypatch.setattr(varlen, "has_kernel", lambda x: True)
    # Core takes the arrays to be on an accelerator.
    monkeypatch.setattr(TorchBackend, "device", lambda self, x: "cpu:0")
    with sl.switches_ctx(packing=True):
        actual = Learner("torch", Transformer, device="cpu").train(feeds[0])
    assert calls == [False, True, False]
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-5, err_msg=name)


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda")
    return device


def test_overlapped_transfers_change_nothing(device):
    feeds = [make_feed([19, 8, 12], seed=seed) for seed in range(4)]
    overlapping, plain = (Learner("torch", Recurrent, device=device, overlap_transfers=x) for x in (True, False))
    assert_trains_alike(overlapping, plain, feeds)


@pytest.mark.parametrize("settings", [None, pytest.param(Compilation(cuda_graphs=True), marks=pytest.mark.slow)])
def test_the_variable_length_kernel_equals_padded_attention(gpu, settings):
    options = {"device": gpu, "mixed_precision": "bfloat16"}
    packed, padded = (
        Learner("torch", Transformer, compile=settings, **options),
        Learner("torch", Transformer, **options),
    )
    packed.train = sl.switches_ctx(packing=True)(packed.train)
    assert_trains_alike(packed, padded, [make_feed([5, 0, 9, 3], [2, 4, 6, 0], seed) for seed in range(4)], 5e-2)
