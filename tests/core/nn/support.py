"""Batches with noise in their padding, modules with random weights, and comparing each sequence with a reference."""

import numpy as np

import seqloom as sl

FEATURE, HIDDEN, LABELS = sl.Dim(6, name="feature"), sl.Dim(8, name="hidden"), sl.Dim(5, name="labels")


def values(tensor, *dims):
    """The padded array, in the order of ``dims`` if there are any."""
    return tensor.backend.to_numpy(tensor.copy_compatible_to_dims_raw(dims or tensor.dims))


def assert_close(actual, expected, tolerance=2e-5):
    on_cpu = sl.get_default_device() in (None, "cpu")
    tolerance = tolerance if on_cpu else 2e-2  # GPUs may multiply with the mantissa of float16.
    actual = values(actual) if isinstance(actual, sl.Tensor) else actual
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def time_dim(lengths, batch, name="time"):
    return sl.Dim(sl.convert_to_tensor(np.array(lengths, "int32"), dims=[batch], device="cpu"), name=name)


def sizes(dim):
    return values(dim.get_size_tensor()).tolist()


class Batch:
    """Random vectors ``x`` and ``labels`` over ``[batch, time]``. ``rows`` and ``label_rows`` are their real parts."""

    def __init__(self, lengths=(5, 1, 3), *, features=FEATURE, batch=None, seed=0):
        rng, shape = np.random.default_rng(seed), (len(lengths), max(lengths))
        self.batch = batch or sl.Dim(len(lengths), name="batch")
        self.time, self.lengths = time_dim(lengths, self.batch), lengths
        self.padded = rng.normal(size=(*shape, features.dimension)).astype("float32")
        labels = rng.integers(LABELS.dimension, size=shape, dtype="int32")
        self.x = sl.convert_to_tensor(self.padded, dims=[self.batch, self.time, features], feature_dim=features)
        self.labels = sl.convert_to_tensor(labels, dims=[self.batch, self.time], sparse_dim=LABELS)
        self.rows = [row[:n].astype("float64") for row, n in zip(self.padded, lengths, strict=True)]
        self.label_rows = [row[:n] for row, n in zip(labels, lengths, strict=True)]

    def assert_rows(self, result, expected, time=None, tolerance=2e-5):
        """Compare the real part of each sequence of ``result`` with an array."""
        time = time or self.time
        array = values(result, self.batch, time, *result.remaining_dims([self.batch, time]))
        for row, length, wanted in zip(array, sizes(time), expected, strict=True):
            assert_close(row[:length], wanted, tolerance)


class Weights(dict):
    """Arrays by checkpoint key. ``w / "name"`` gives those of a submodule."""

    def __truediv__(self, name):
        return Weights({key.removeprefix(f"{name}."): x for key, x in self.items() if key.startswith(f"{name}.")})


def randomize(module, seed=1):
    """Give every parameter random values, and return them."""
    rng = np.random.default_rng(seed)
    for name, parameter in module.named_parameters():
        drawn = rng.normal(scale=0.4, size=[dim.dimension for dim in parameter.dims])
        parameter.assign(np.abs(drawn) + 0.5 if "variance" in name else drawn)
    return Weights({name: values(p).astype("float64") for name, p in module.named_parameters(unique=False)})


def training():
    return sl.get_run_ctx().train_flag_ctx(True)


def gradients(function, *tensors):
    """The gradients of the scalar ``function(*tensors)``, as arrays."""
    backend = sl.get_backend()

    def on_arrays(arrays):
        stand_ins = [sl.convert_to_tensor(raw, dims=x.dims) for raw, x in zip(arrays, tensors, strict=True)]
        return function(*stand_ins).raw_tensor

    return [backend.to_numpy(raw) for raw in backend.gradients(on_arrays, [x.raw_tensor for x in tensors])]
