"""Linear layers and embeddings."""

from seqloom import init
from seqloom.errors import DimError
from seqloom.nn.arguments import require_dims, require_input
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.layers.linear import embedding, linear
from seqloom.tensor import Dim, Tensor
from seqloom.tensor.axes import missing_dim


def dim_match_priority_when_needed(dim: Dim, *other_dims: Dim) -> Dim:
    """``dim``, or if it is among the others a copy that axis lookups prefer, so that one tensor can have both."""
    return dim.copy(match_priority=1) if dim in other_dims else dim


class Linear(Module):
    """``x . weight + bias``, with ``weight`` stored as ``[in_dim, out_dim]``. The two may be the same dim."""

    def __init__(self, in_dim: Dim, out_dim: Dim, *, with_bias: bool = True) -> None:
        require_dims(in_dim=in_dim, out_dim=out_dim)
        self.in_dim, self.out_dim, self.with_bias = in_dim, out_dim, with_bias
        self.weight = Parameter([dim_match_priority_when_needed(in_dim, out_dim), out_dim], initial=init.Glorot())
        self.bias = Parameter([out_dim], initial=0.0) if with_bias else None

    def __call__(self, source: Tensor) -> Tensor:
        """Map ``{..., in_dim}`` to ``[..., out_dim]``. Labels of ``in_dim`` count as one-hot vectors."""
        require_input(source)
        return linear(source, self.weight, self.bias, in_dim=self.in_dim, out_dim=self.out_dim)


class Embedding(Module):
    """A learned vector for each label, with ``weight`` stored as ``[in_dim, out_dim]``."""

    def __init__(self, in_dim: Dim, out_dim: Dim) -> None:
        require_dims(in_dim=in_dim, out_dim=out_dim)
        self.in_dim, self.out_dim = in_dim, out_dim
        self.weight = Parameter([dim_match_priority_when_needed(in_dim, out_dim), out_dim], initial=init.Glorot())

    def __call__(self, source: Tensor) -> Tensor:
        """Map labels of ``in_dim`` to ``[..., out_dim]``."""
        require_input(source)
        if source.sparse_dim is None:
            raise DimError(f"Embedding needs labels of {self.in_dim}, but {source} has no sparse dim. Assign it.")
        if source.sparse_dim != self.in_dim:
            raise missing_dim(self.in_dim, [source.sparse_dim], "the input's sparse_dim")
        return embedding(source, self.weight, in_dim=self.in_dim, out_dim=self.out_dim)
