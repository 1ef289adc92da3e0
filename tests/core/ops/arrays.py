"""Small tensors from lists, and back."""

import numpy as np

import seqloom as sl


def tensor(values, *dims, dtype=None, **roles):
    """Floats become float32, and ints int32."""
    values = np.array(values)
    dtype = dtype or {"f": "float32", "i": "int32"}.get(values.dtype.kind)
    return sl.convert_to_tensor(values, dims=dims, dtype=dtype, **roles)


def ragged(lengths, name="time"):
    """A batch dim, and a dim with these sizes."""
    batch = sl.Dim(len(lengths), name="batch")
    return batch, sl.Dim(tensor(lengths, batch, device="cpu"), name=name)


def array(x, *dims):
    return x.backend.to_numpy(x.copy_compatible_to_dims_raw(dims or x.dims))


def rows(x, batch, time):
    """Each sequence as a list, without its padding."""
    sizes = np.broadcast_to(array(time.get_size_tensor()), batch.dimension)
    return [row[:n].tolist() for row, n in zip(array(x, batch, time), sizes, strict=True)]


def close(x, expected, tolerance=1e-5):
    got = array(x) if isinstance(x, sl.Tensor) else np.asarray(x)
    assert got.shape == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
