"""Turning the arrays of a Llama model into the parameters of a ``TransformerDecoder``."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.models.conversions.llama_config import LlamaConfig

Values = NDArray[Any]

EMBEDDING, OUTPUT = "embed_tokens.weight", "lm_head.weight"


def converted(
    read: Callable[[str], Values], config: LlamaConfig, kv_heads: int, *, with_output: bool
) -> Iterator[tuple[str, Values]]:
    """The decoder's parameters, one at a time, for an attention with that many keys and values."""
    yield "input_embedding.weight", read(EMBEDDING)
    yield "final_layer_norm.scale", read("norm.weight")
    if with_output:
        yield "logits.weight", read(OUTPUT).T
    for layer in (f"layers.{i}" for i in range(config.layers)):
        yield f"{layer}.self_att_layer_norm.scale", read(f"{layer}.input_layernorm.weight")
        yield f"{layer}.ff_layer_norm.scale", read(f"{layer}.post_attention_layernorm.weight")
        for kind in _kinds(config.qkv_bias):
            q, k, v = (read(f"{layer}.self_attn.{name}_proj.{kind}") for name in "qkv")
            yield f"{layer}.self_att.qkv.{kind}", _fused(q, k, v, config.head_size, kv_heads).T
        for kind in _kinds(config.proj_bias):
            yield f"{layer}.self_att.proj.{kind}", read(f"{layer}.self_attn.o_proj.{kind}").T
        for kind in _kinds(config.ff_bias):
            gate, up, down = (read(f"{layer}.mlp.{name}_proj.{kind}") for name in ("gate", "up", "down"))
            yield f"{layer}.ff.linear_ff.{kind}", np.concatenate([gate, up]).T
            yield f"{layer}.ff.linear_out.{kind}", down.T


def _kinds(with_bias: bool) -> tuple[str, ...]:
    return ("weight", "bias") if with_bias else ("weight",)


def _fused(q: Values, k: Values, v: Values, size: int, kv_heads: int) -> Values:
    """Three projections ``[heads * size, ...]`` as one: ``[kv_heads * (its queries, key, value) * size, ...]``."""
    rest = q.shape[1:]
    k, v = (np.repeat(x.reshape(-1, 1, size, *rest), kv_heads * size // len(x), axis=0) for x in (k, v))
    # Llama rotates feature i together with i + size / 2, and we rotate neighbours.
    paired = np.arange(size).reshape(2, -1).T.ravel()
    q = q.reshape(kv_heads, -1, size, *rest)
    return np.concatenate([q[:, :, paired], k[:, :, paired], v], axis=1).reshape(-1, *rest)
