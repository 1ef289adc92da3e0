"""What ``gradient_checkpoint_scope`` keeps in memory."""

import weakref

import pytest
import torch

import seqloom as sl
from seqloom.errors import BackendError


def test_intermediate_results_are_freed_and_computed_again(device):
    sl.select_backend("torch")
    x = torch.linspace(-1, 1, 8, device=device, requires_grad=True)
    with sl.gradient_checkpoint_scope():
        inner = x.exp()
        total, memory = inner[2:].sin().sum(), weakref.ref(inner.untyped_storage())
    del inner
    assert memory() is None
    total.backward()
    torch.testing.assert_close(x.grad, x.exp() * x.exp().cos() * (torch.arange(8, device=device) >= 2))


def test_an_input_that_changes_before_the_backward_pass_is_an_error(device):
    sl.select_backend("torch")
    x, offset = torch.ones(2, device=device, requires_grad=True), torch.ones(2, device=device)
    with sl.gradient_checkpoint_scope():
        total = (x + offset).sin().sum()
    offset += 1
    with pytest.raises(BackendError, match="was changed before the backward pass"):
        total.backward()
