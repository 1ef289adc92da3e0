"""Mixed precision for part of a model, or outside the engine. Parameters keep their own dtype."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from seqloom.backend import get_backend
from seqloom.backend.dtypes import HALF_PRECISION, is_float_dtype
from seqloom.ops.checks import one_of
from seqloom.tensor import Tensor, cast

__all__ = ["AmpPolicy", "amp_cast_compute", "amp_cast_float32", "get_amp_policy", "set_amp_policy_ctx"]


@dataclass(frozen=True)
class AmpPolicy:
    """The dtype of matrix products and convolutions: "bfloat16" or "float16"."""

    compute_dtype: str

    def __post_init__(self) -> None:
        one_of("compute_dtype", self.compute_dtype, HALF_PRECISION)


_policy: AmpPolicy | None = None


def get_amp_policy() -> AmpPolicy | None:
    """The policy of the innermost ``set_amp_policy_ctx``."""
    return _policy


@contextmanager
def set_amp_policy_ctx(policy: AmpPolicy | str | None) -> Iterator[None]:
    """Compute in mixed precision inside the block, or with None in full precision."""
    global _policy
    previous, _policy = _policy, AmpPolicy(policy) if isinstance(policy, str) else policy
    try:
        with get_backend().mixed_precision(None if _policy is None else _policy.compute_dtype):
            yield
    finally:
        _policy = previous


def amp_cast_compute(*tensors: Any) -> Any:
    """Convert float tensors to the policy's dtype, if there is a policy. One argument gives one result."""
    return _cast_floats(tensors, None if _policy is None else _policy.compute_dtype)


def amp_cast_float32(*tensors: Any) -> Any:
    """Like ``amp_cast_compute``, to float32."""
    return _cast_floats(tensors, None if _policy is None else "float32")


def _cast_floats(values: tuple[Any, ...], dtype: str | None) -> Any:
    converted = [cast(x, dtype) if dtype and isinstance(x, Tensor) and is_float_dtype(x.dtype) else x for x in values]
    return converted[0] if len(converted) == 1 else tuple(converted)
