"""seqloom modules as ``torch.nn`` modules, and the reverse."""

import copy

import pytest
import torch

import seqloom as sl
from seqloom_torch import from_torch_module, to_torch_module


class Net(sl.Module):
    def __init__(self):
        super().__init__()
        self.dim = sl.Dim(3)
        self.linear = sl.Linear(self.dim, self.dim)
        self.again, self.tied = self.linear, self.linear.bias
        self.linear.parent = self
        self.mean = sl.Parameter([self.dim], auxiliary=True, initial=2.0)
        self.native = torch.nn.Linear(2, 2, bias=False)
        self.gain, self.table = torch.nn.Parameter(torch.ones(1)), torch.zeros(2)

    def __call__(self, raw):
        return self.linear(sl.convert_to_tensor(raw, dims=[self.dim]) - self.mean).raw_tensor


@pytest.fixture
def net():
    sl.select_backend("torch")
    return Net()


def test_names_and_objects_are_the_same(net):
    module = to_torch_module(net)
    shared = ["linear.weight", "linear.bias", "again.weight", "again.bias"]
    assert list(module.state_dict()) == ["tied", "gain", "mean", "table", *shared, "native.weight"]
    assert module.linear.weight is net.linear.weight.raw_tensor and module.native is net.native
    assert [name for name, _ in module.named_buffers()] == ["mean", "table"]
    assert "mean" in dict(to_torch_module(net, aux_params_as_buffers=False).named_parameters())
    assert from_torch_module(module) is net


def test_calling_and_converting_reach_the_module(net, device):
    module, x = to_torch_module(net).to(device, torch.float64), torch.ones(3, dtype=torch.float64, device=device)
    assert net.mean.dtype == net.linear.weight.dtype == "float64" and net.table.dtype == torch.float64
    torch.testing.assert_close(module(x), (x - 2) @ module.linear.weight + module.linear.bias)


def test_functional_call_swaps_the_modules_arrays_for_a_while(net):
    del net.again  # torch does not restore a module that it reaches by two paths.
    module, before = to_torch_module(net), net.linear.weight.raw_tensor
    result = torch.func.functional_call(module, {"linear.weight": torch.eye(3)}, (torch.full((3,), 5.0),))
    assert result.tolist() == [3, 3, 3] and net.linear.weight.raw_tensor is before


@pytest.mark.parametrize("name", ["tied", "linear.bias"])
def test_functional_call_puts_back_a_shared_parameter(net, name):
    del net.again
    module, before, other = to_torch_module(net).to("cpu"), net.tied.raw_tensor, torch.full((3,), 7.0)
    for tie_weights in (True, True, False):
        result = torch.func.functional_call(module, {name: other}, (torch.full((3,), 2.0),), tie_weights=tie_weights)
        assert result.tolist() == [7, 7, 7] and net.tied.raw_tensor is before


def test_an_array_can_be_put_back_after_the_module_has_replaced_it(net):
    module, first = to_torch_module(net).to("cpu"), net.mean.raw_tensor
    net.mean.raw_tensor = torch.zeros(3)
    module.mean = first
    assert net.mean.raw_tensor is first


def test_a_copy_has_the_same_values_and_arrays_of_its_own(net):
    del net.gain, net.linear.parent
    module = to_torch_module(net)
    twin = copy.deepcopy(module)
    torch.testing.assert_close(twin.state_dict(), module.state_dict())
    assert twin.linear.weight is twin.rf_module.linear.weight.raw_tensor is not module.linear.weight


def test_a_torch_module_inside_a_seqloom_module(net):
    native = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).eval()
    net.inner = inner = from_torch_module(native)
    parameters = dict(inner.named_parameters())
    assert parameters.keys() == native.state_dict().keys()
    assert parameters["0.weight"].raw_tensor is native[0].weight and parameters["1.running_var"].auxiliary
    torch.testing.assert_close(inner(torch.ones(1, 2)), native(torch.ones(1, 2)))
    assert to_torch_module(inner) is native is to_torch_module(net).inner
