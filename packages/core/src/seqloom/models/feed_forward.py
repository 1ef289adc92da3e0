"""Position-wise feed-forward blocks."""

import math
from typing import Any

from seqloom.models.parts import Block, specified
from seqloom.nn.arguments import as_dim
from seqloom.nn.building import build_function, build_part
from seqloom.nn.linear import Linear
from seqloom.ops.functions import identity, relu, silu
from seqloom.ops.slicing import split
from seqloom.tensor import Dim, Tensor
from seqloom.util import NotSpecified


class FeedForward(Block):
    """``linear_out(dropout(activation(linear_ff(x))))``. ``ff_dim`` defaults to four times ``out_dim``."""

    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        dropout: float = 0.1,
        activation: Any = relu,
        with_bias: bool = True,
    ) -> None:
        super().__init__(out_dim, dropout)
        ff_dim = hidden_dim(ff_dim, default=out_dim * 4)
        self.activation = build_function(activation)
        self.linear_ff = Linear(out_dim, ff_dim, with_bias=with_bias)
        self.linear_out = Linear(ff_dim, out_dim, with_bias=with_bias)

    def __call__(self, inp: Tensor) -> Tensor:
        """Map ``{..., out_dim}`` to ``[..., out_dim]``."""
        return self.linear_out(self._drop(self.activation(self.linear_ff(inp)), self.linear_out.in_dim))


class FeedForwardGated(Block):
    """The hidden layer is ``activation(first half) * gate_activation(second half)`` of ``linear_ff(x)``.

    ``ff_dim`` defaults to 8/3 of ``out_dim``, rounded up to a multiple of 256.
    """

    def __init__(
        self,
        out_dim: Dim,
        *,
        ff_dim: Any = NotSpecified,
        dropout: float = 0.1,
        activation: Any = silu,
        gate_activation: Any = identity,
        with_bias: bool = False,
    ) -> None:
        super().__init__(out_dim, dropout)
        ff_dim = hidden_dim(ff_dim, default=256 * math.ceil((8 * out_dim.width // 3) / 256))
        self.activation, self.gate_activation = build_function(activation), build_function(gate_activation)
        self.linear_ff = Linear(out_dim, 2 * ff_dim, with_bias=with_bias)
        self.linear_out = Linear(ff_dim, out_dim, with_bias=with_bias)

    def __call__(self, inp: Tensor) -> Tensor:
        """Map ``{..., out_dim}`` to ``[..., out_dim]``."""
        hidden = self.linear_out.in_dim
        values, gates = split(self.linear_ff(inp), axis=self.linear_ff.out_dim, out_dims=[hidden, hidden])
        return self.linear_out(self._drop(self.activation(values) * self.gate_activation(gates), hidden))


def hidden_dim(ff_dim: Any, *, default: Dim | int) -> Dim:
    """A block's ``ff_dim``, which may be a dim or a size, or left out."""
    return as_dim(default if ff_dim is NotSpecified or ff_dim is None else ff_dim, "ff")


def build_ff(ff: Any, default: type, out_dim: Dim, ff_dim: Any, activation: Any, dropout: float) -> Any:
    """A layer's feed-forward block, from a class, a module or a dict."""
    options = specified(ff_dim=ff_dim, activation=activation)
    return build_part(default if ff is NotSpecified else ff, out_dim=out_dim, dropout=dropout, **options)
