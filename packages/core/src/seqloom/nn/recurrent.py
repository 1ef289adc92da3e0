"""LSTM layers."""

from collections.abc import Sequence
from typing import Any

from seqloom import init
from seqloom.errors import ArgumentError, DTypeError
from seqloom.nn.arguments import require_dims, require_input
from seqloom.nn.linear import dim_match_priority_when_needed
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.nn.state import State
from seqloom.ops.control_flow.loops import scan
from seqloom.ops.creation import zeros, zeros_like
from seqloom.ops.dropout import dropout, dropout_broadcast_default
from seqloom.ops.functions import sigmoid, tanh
from seqloom.ops.layers.linear import linear
from seqloom.ops.layers.recurrence import lstm
from seqloom.ops.reshaping import expand_dims
from seqloom.ops.slicing import split
from seqloom.run_ctx import get_run_ctx
from seqloom.tensor import Dim, Tensor, as_dims, cast, fill_padding, single_step_dim


class LstmState(State):
    """The output ``h`` and the cell ``c``."""

    def __init__(self, *_args: Any, h: Tensor | None = None, c: Tensor | None = None) -> None:
        super().__init__(*_args or [{"h": h, "c": c}])


class LSTM(Module):
    """One layer in one direction.

    ``ff_weight`` is stored as ``[4 * out_dim, in_dim]`` and ``rec_weight`` as ``[4 * out_dim, out_dim]``. Their blocks
    are input gate, forget gate, candidate and output gate.
    """

    def __init__(self, in_dim: Dim, out_dim: Dim, *, with_bias: bool = True) -> None:
        require_dims(in_dim=in_dim, out_dim=out_dim)
        self.in_dim, self.out_dim, self._gates_dim = in_dim, out_dim, 4 * out_dim
        inputs = dim_match_priority_when_needed(in_dim, self._gates_dim)
        self.ff_weight = Parameter([self._gates_dim, inputs], initial=init.Glorot())
        self.rec_weight = Parameter([self._gates_dim, out_dim], initial=init.Glorot())
        self.bias = Parameter([self._gates_dim], initial=0.0) if with_bias else None

    def default_initial_state(self, *, batch_dims: Sequence[Dim]) -> LstmState:
        """Zeros."""
        weight = self.rec_weight
        h = zeros([*as_dims(batch_dims), self.out_dim], dtype=weight.dtype, feature_dim=self.out_dim, like=weight)
        return LstmState(h=h, c=zeros_like(h))

    def __call__(self, source: Tensor, *, state: State | None, spatial_dim: Dim) -> tuple[Tensor, LstmState]:
        """Map ``{..., spatial_dim, in_dim}`` to ``[spatial_dim, ..., out_dim]``, which is 0 in the padding.

        ``state=None`` starts from zeros. The new state is that after each sequence's last frame. With
        ``single_step_dim`` the input and the result are one frame and have no such dim.
        """
        state = self._state_for(source, state, spatial_dim)
        if spatial_dim == single_step_dim:
            h, c = self._cell(self._input_gates(source), self.rec_weight, state, "ifjo")
            return h, LstmState(h=h, c=c)
        weights = (self.ff_weight, self.rec_weight, self.bias)
        y, h, c = lstm(
            source, state.h, state.c, weights, spatial_dim=spatial_dim, in_dim=self.in_dim, out_dim=self.out_dim
        )
        return y, LstmState(h=h, c=c)

    def _state_for(self, source: Tensor, state: State | None, spatial_dim: Dim) -> State:
        """Check a call's arguments, and give the state that it starts from."""
        require_input(source)
        if state is None:
            batch_dims = [dim for dim in source.dims if dim not in (spatial_dim, self.in_dim)]
            return self.default_initial_state(batch_dims=batch_dims)
        if not hasattr(state, "h"):
            raise DTypeError(
                f"{type(self).__name__} needs as its state an sl.LstmState(h=..., c=...) or None, but got a "
                f"{type(state).__name__}."
            )
        return state

    def _input_gates(self, source: Tensor) -> Tensor:
        return linear(source, self.ff_weight, self.bias, in_dim=self.in_dim, out_dim=self._gates_dim)

    def _cell(
        self, gates: Tensor, rec_weight: Tensor, state: State, order: str, forget_bias: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        gates = gates + linear(state.h, rec_weight, None, in_dim=self.out_dim, out_dim=self._gates_dim)
        parts = split(cast(gates, state.c.dtype), axis=self._gates_dim, out_dims=[self.out_dim] * 4)
        write, keep, candidate, read = (parts[order.index(letter)] for letter in "ifjo")
        c = sigmoid(keep + forget_bias if forget_bias else keep) * state.c + sigmoid(write) * tanh(candidate)
        return sigmoid(read) * tanh(c), c


class ZoneoutLSTM(LSTM):
    """An LSTM whose units keep their old value with some probability in training, and else that share of it.

    ``parts_order`` names the blocks: i, f and o for the gates, and c, g or j for the candidate. ``forget_bias`` is
    added at run time. The output is h after zoneout, or without ``use_zoneout_output`` before it.
    """

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        *,
        with_bias: bool = True,
        zoneout_factor_cell: float = 0.0,
        zoneout_factor_output: float = 0.0,
        use_zoneout_output: bool = True,
        forget_bias: float = 0.0,
        parts_order: str = "ifco",
    ) -> None:
        super().__init__(in_dim, out_dim, with_bias=with_bias)
        self.zoneout_factor_cell, self.zoneout_factor_output = zoneout_factor_cell, zoneout_factor_output
        self.use_zoneout_output, self.forget_bias = use_zoneout_output, forget_bias
        self.parts_order = parts_order.replace("c", "j").replace("g", "j")
        if sorted(self.parts_order) != sorted("ifjo"):
            raise ArgumentError(f"parts_order needs i, f, o and one of c, g and j, but is {parts_order!r}.")
        self.dropout_broadcast = dropout_broadcast_default()

    def __call__(self, source: Tensor, *, state: State | None, spatial_dim: Dim) -> tuple[Tensor, LstmState]:
        """See ``LSTM``."""
        state = self._state_for(source, state, spatial_dim)
        inputs, rec_weight = self._input_gates(source), self.rec_weight

        def step(gates: Tensor, old: State) -> tuple[Tensor, LstmState]:
            h, c = self._cell(gates, rec_weight, old, self.parts_order, self.forget_bias)
            new = LstmState(
                h=self._zoneout(old.h, h, self.zoneout_factor_output),
                c=self._zoneout(old.c, c, self.zoneout_factor_cell),
            )
            return new.h if self.use_zoneout_output else h, new

        if spatial_dim == single_step_dim:
            return step(inputs, state)
        dims = [*inputs.remaining_dims([spatial_dim, self._gates_dim]), *state.h.dims]
        dims = [*dict.fromkeys(dim for dim in dims if dim != self.out_dim), self.out_dim]
        h, c = (expand_dims(x, [dim for dim in dims if dim not in x.dims]) for x in (state.h, state.c))
        frame = Tensor("frame", dims, c.dtype, feature_dim=self.out_dim)
        y, last, _ = scan(spatial_dim=spatial_dim, initial=LstmState(h=h, c=c), xs=inputs, ys=frame, body=step)
        return fill_padding(y, [spatial_dim], 0), last

    def _zoneout(self, old: Tensor, new: Tensor, factor: float) -> Tensor:
        if not factor:
            return new
        change = new - old
        if get_run_ctx().is_train_flag_enabled(func=ZoneoutLSTM.__call__):
            change = dropout(change, factor, axis=self.dropout_broadcast and self.out_dim, on_forward=True)
        return change * (1 - factor) + old
