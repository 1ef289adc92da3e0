"""Self-attention whose queries and keys are rotated by their positions, so that scores depend on their distance."""

from seqloom.nn.attention import CausalSelfAttention, SelfAttentionBase, on_twin
from seqloom.ops.positions import rotate_by_position
from seqloom.ops.support import positions_like, sizes_like
from seqloom.tensor import Dim, Tensor, single_step_dim


class RotaryPosSelfAttention(SelfAttentionBase):
    """``SelfAttention`` with rotary positions."""

    def __call__(self, source: Tensor, *, axis: Dim) -> Tensor:
        """Map ``{..., axis, in_dim}`` to ``[..., axis, out_dim]``."""
        q, k, v = self.forward_qkv(source)
        q, k = rotate_by_position([q, k], positions_like(axis, q), self.key_dim_per_head)
        k, v, kv_axis = on_twin(k, v, axis)
        return self.attention(q, k, v, kv_axis=kv_axis)


class RotaryPosCausalSelfAttention(CausalSelfAttention):
    """``CausalSelfAttention`` with rotary positions. The state holds the keys before their rotation."""

    def _attend_causally(self, q: Tensor, k: Tensor, v: Tensor, axis: Dim, history: Dim) -> Tensor:
        features, positions = self.key_dim_per_head, positions_like(history, q)
        if axis == history:
            q, k = rotate_by_position([q, k], positions, features)
        else:
            stepping = axis == single_step_dim
            own = sizes_like(history, q) - 1 if stepping else positions_like(axis, q) + sizes_like(history - axis, q)
            (q,), (k,) = rotate_by_position([q], own, features), rotate_by_position([k], positions, features)
        return super()._attend_causally(q, k, v, axis, history)
