"""Batches and weights for tests that call a ``Network`` directly."""

import numpy as np

import seqloom as sl
from seqloom.training.step import fill_inputs


def templates(specs):
    return sl.TensorDict({key: sl.Tensor(key, **spec) for key, spec in specs.items()})


def batch(inputs, arrays, lengths):
    """``extern_data`` on the selected backend. Keys that ``inputs`` lacks are left out."""

    def raw(values, device=None):
        return sl.convert_to_tensor(values, device=device).raw_tensor

    data = {key: raw(array) for key, array in arrays.items() if key in inputs}
    sizes = {key: raw(np.array(sizes, "int32"), "cpu") for key, sizes in lengths.items() if key in inputs}
    return fill_inputs(inputs, data, sizes, raw(np.int32(len(next(iter(arrays.values())))), "cpu"))


def load(network, variables):
    """Give the network these values, whose keys and shapes must be exactly its own."""
    parameters = dict(network.named_parameters())
    assert {key: numbers(p).shape for key, p in parameters.items()} == {key: v.shape for key, v in variables.items()}
    for key, parameter in parameters.items():
        parameter.assign(variables[key])
    return network


def numbers(x):
    return x.backend.to_numpy(x.raw_tensor)


def real_part(values, lengths):
    """Zeros in the padding. ``lengths`` has those of each dynamic axis, and the batch is first."""
    values = np.array(values)
    for axis, sizes in lengths.items():
        for row, size in enumerate(sizes):
            np.moveaxis(values, axis, 1)[row, size:] = 0
    return values


def lengths_of(x):
    return {axis: numbers(dim.get_size_tensor()).tolist() for axis, dim in enumerate(x.dims) if dim.size_dims}


def scores(network, data, train_flag=False):
    """The sum and the normaliser of each loss and error that ``train_step`` marks."""
    sl.init_train_step_run_ctx(train_flag=train_flag)
    network.train_step(data)
    losses = sl.get_run_ctx().losses
    return {
        name: (float(numbers(loss.get_summed_loss())), float(numbers(sl.convert_to_tensor(loss.get_inv_norm_factor()))))
        for name, loss in losses.items()
    }
