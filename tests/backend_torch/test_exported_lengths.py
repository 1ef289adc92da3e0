"""Ops for which torch's plain form would tie an exported program to the example's length."""

import pytest
import torch

import seqloom as sl


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (lambda x, time: sl.max_pool1d(x, pool_size=2, in_spatial_dim=time), [1, 3, 5]),
        (lambda x, time: sl.slice(x, axis=time, start=1, step=2), [1, 3, 5]),
    ],
    ids=["max_pool1d", "strided slice"],
)
def test_an_exported_op_takes_other_lengths(op, expected):
    sl.select_backend("torch")

    class Op(torch.nn.Module):
        def forward(self, values):
            time = sl.Dim(None, name="time")
            return op(sl.convert_to_tensor(values, dims=[time]), time)[0].raw_tensor

    program = torch.export.export(Op(), (torch.zeros(10),), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    assert program.module()(torch.arange(7.0)).tolist() == expected
