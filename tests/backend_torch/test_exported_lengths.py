"""Ops for which torch's plain form would tie an exported program to the example's length."""

import pytest
import torch

import seqloom as sl

pytestmark = pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")  # From the inside of the ONNX exporter.


@pytest.fixture(params=["torch.export", "ONNX"])
def export(request):
    """``export(module, *example)`` gives a function of arrays whose axes may have any size."""
    sl.select_backend("torch")

    def exported(module, *example):
        free = [dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in example]
        if request.param == "torch.export":
            return torch.export.export(module, example, dynamic_shapes=free).module()
        pytest.importorskip("onnxruntime")
        program = torch.onnx.export(module.eval(), example, dynamic_shapes=free, dynamo=True, verbose=False)
        return lambda *arrays: program(*arrays)[0]

    return exported


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (lambda x, time: sl.max_pool1d(x, pool_size=2, in_spatial_dim=time), [1, 3, 5]),
        (lambda x, time: sl.slice(x, axis=time, start=1, step=2), [1, 3, 5]),
    ],
    ids=["max_pool1d", "strided slice"],
)
def test_an_exported_op_takes_other_lengths(export, op, expected):
    class Op(torch.nn.Module):
        def forward(self, values):
            time = sl.Dim(None, name="time")
            return op(sl.convert_to_tensor(values, dims=[time]), time)[0].raw_tensor

    assert export(Op(), torch.zeros(10))(torch.arange(7.0)).tolist() == expected


@pytest.mark.parametrize("example", [4, 6], ids=["nothing cut", "frames cut"])
def test_an_exported_cut_does_not_depend_on_whether_the_example_had_spare_frames(export, example):
    class Fit(torch.nn.Module):
        def forward(self, values, model):
            batch, own = sl.Dim(None, name="batch"), sl.Dim(None, name="own")
            wanted = sl.Dim(sl.convert_to_tensor(model, dims=[sl.Dim(None)]).dims[0].get_size_tensor())
            wanted.record_width(model.shape[0])
            x = sl.convert_to_tensor(values, dims=[batch, own])
            return sl.replace_dim(x, in_dim=own, out_dim=wanted)[0].raw_tensor

    fit = export(Fit(), torch.zeros(2, example), torch.zeros(4))
    values = torch.tensor([[1.0, 2, 3], [4, 5, 6]])
    assert fit(values, torch.zeros(2)).tolist() == [[1, 2], [4, 5]]
    assert fit(values, torch.zeros(3)).tolist() == values.tolist()
    assert fit(values, torch.zeros(4)).tolist() == [[1, 2, 3, 0], [4, 5, 6, 0]]


def test_an_exported_cut_may_follow_from_values(export):
    class Fit(torch.nn.Module):
        def forward(self, values, counts):
            own, places = sl.Dim(None, name="own"), sl.Dim(None, name="places")
            wanted = sl.Dim(sl.reduce_max(sl.convert_to_tensor(counts, dims=[places]), axis=places))
            return sl.replace_dim(sl.convert_to_tensor(values, dims=[own]), in_dim=own, out_dim=wanted)[0].raw_tensor

    fit = export(Fit(), torch.zeros(6), torch.tensor([1, 4], dtype=torch.int32))
    for count, expected in [(2, [1, 2]), (3, [1, 2, 3]), (4, [1, 2, 3, 0])]:
        assert fit(torch.tensor([1.0, 2, 3]), torch.tensor([count, 1], dtype=torch.int32)).tolist() == expected
