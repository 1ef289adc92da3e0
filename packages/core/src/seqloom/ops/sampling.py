"""Drawing classes from distributions."""

from collections.abc import Sequence

from seqloom.errors import DimError
from seqloom.ops.diagnosis import explained
from seqloom.ops.random import random_uniform
from seqloom.ops.reduce import cumsum, reduce_max
from seqloom.ops.sorting import search_sorted, top_k
from seqloom.ops.support import sizes_like, with_roles
from seqloom.tensor import Dim, Operand, Tensor, as_dims, binary, cast, fill_padding, unary
from seqloom.tensor.axes import show_dims


@explained
def random_choice_with_replacement(dims: Sequence[Dim], *, probs: Tensor, axis: Dim) -> Tensor:
    """Independent int64 labels of ``axis``, drawn in proportion to ``probs``, whose other dims are among ``dims``."""
    if not set(probs.remaining_dims(axis)) <= set(as_dims(dims)):
        raise DimError(f"random_choice_with_replacement needs the other dims of {probs} among {show_dims(dims)}.")
    limits = cumsum(cast(fill_padding(probs, probs.dims, 0), "float64"), spatial_dim=axis)
    draws = random_uniform(dims, dtype="float64", like=probs) * reduce_max(limits, axis=axis)
    labels = search_sorted(limits, draws, axis=axis, side="right", out_dtype="int64")
    # Where all probabilities are 0 or NaN, the search ends behind the last class.
    return binary("minimum", labels, binary("maximum", sizes_like(axis, labels) - 1, 0))


@explained
def random_choice_without_replacement(
    *, log_probs: Tensor, axis: Dim | Sequence[Dim], num_samples_dim: Dim, noise_scale: Operand = 1.0
) -> Tensor | list[Tensor]:
    """Distinct int64 labels of ``axis`` along ``num_samples_dim``, which is last. Several axes give a list.

    They are the best after adding Gumbel noise, so with ``noise_scale=0`` just the most likely.
    """
    uniform = binary("maximum", random_uniform(log_probs.dims, dtype="float32", like=log_probs), 1e-30)
    noise = -unary("log", -unary("log", uniform))
    return top_k(with_roles(log_probs + noise * noise_scale, None, None), axis=axis, k_dim=num_samples_dim)[1]
