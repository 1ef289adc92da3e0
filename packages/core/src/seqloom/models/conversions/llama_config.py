"""What the config.json of a Llama, Mistral or Qwen2 model says about its architecture."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import CheckpointError
from seqloom.ops.functions import gelu, relu, silu
from seqloom.ops.positions import rotary_frequencies

_LIMIT = 2**63  # The integers of JSON have none, and need not even fit into a float.
_ACTIVATIONS = {"silu": silu, "swish": silu, "gelu": gelu, "relu": relu}
# What transformers assumes for a key that is missing, where that is not the same as for null.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": {"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096},
}


class LlamaConfig:
    """The checked content of a config. Whatever would change the result and is not supported is refused by name."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        family = _choice(config, "model_type", _DEFAULTS)
        config = {**_DEFAULTS[family], **config}
        self.vocab, self.size = _count(config, "vocab_size"), _count(config, "hidden_size")
        self.ff_size, self.layers = _count(config, "intermediate_size"), _count(config, "num_hidden_layers")
        self.heads = _count(config, "num_attention_heads")
        self.kv_heads = _count(config, "num_key_value_heads", self.heads)
        self.head_size = _count(config, "head_dim", self.size // self.heads)
        if self.heads % self.kv_heads or self.head_size % 2:
            raise CheckpointError(
                f"the model's {self.heads} heads of size {self.head_size} need an even size, and have to be a multiple "
                f"of its num_key_value_heads = {self.kv_heads}."
            )
        self.activation = _ACTIVATIONS[_choice(config, "hidden_act", _ACTIVATIONS, "silu")]
        self.eps = _number(config, "rms_norm_eps", 1e-6)
        self.att_dropout = _number(config, "attention_dropout", 0, zero=True)
        self.tied = _flag(config, "tie_word_embeddings")
        self.proj_bias = family == "llama" and _flag(config, "attention_bias")
        self.qkv_bias = self.proj_bias or family == "qwen2"
        self.ff_bias = family == "llama" and _flag(config, "mlp_bias")
        for key in ("quantization_config", "rope_interleaved", "auto_map"):
            if config.get(key):
                raise _unsupported(config, key)
        if self._has_window(family, config):
            raise _unsupported(config, "sliding_window")
        self._read_rope(config)

    def _has_window(self, family: str, config: Mapping[str, Any]) -> bool:
        """A window that is as long as the longest sequence that the model is made for hides nothing."""
        if family == "llama" or config["sliding_window"] is None:
            return False
        if family == "qwen2":
            if not _flag(config, "use_sliding_window"):
                return False
            if (kinds := config.get("layer_types")) is None:
                if _number(config, "max_window_layers", 28, zero=True) >= self.layers:
                    return False
            elif isinstance(kinds, list) and "sliding_attention" not in kinds:
                return False
        return _count(config, "sliding_window") < _count(config, "max_position_embeddings")

    def _read_rope(self, config: Mapping[str, Any]) -> None:
        """Older configs have ``rope_theta`` beside ``rope_scaling``. Newer ones have both in ``rope_parameters``."""
        key = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
        given = config.get(key) or {}
        if not isinstance(given, Mapping) or any(isinstance(value, Mapping) for value in given.values()):
            raise _unsupported(config, key)
        rope = {"rope_type": given.get("type"), **config, **given}
        if _number(rope, "partial_rotary_factor", 1) != 1:
            raise _unsupported(rope, "partial_rotary_factor")
        kind = _choice(rope, "rope_type", ("default", "linear", "llama3"), "default")
        self._theta = _number(rope, "rope_theta", 1e4)
        self._slowdown = 1 if kind == "default" else _number(rope, "factor")
        self._fade: tuple[float, float] | None = None
        if kind == "llama3":
            length = _count({**rope, **config}, "original_max_position_embeddings", config["max_position_embeddings"])
            low, high = _number(rope, "low_freq_factor"), _number(rope, "high_freq_factor")
            if high < low:
                raise _unsupported(rope, "high_freq_factor", " It must not be below low_freq_factor.")
            self._fade = 2 * math.pi * low / length, 2 * math.pi * high / length

    def rope_frequencies(self) -> NDArray[np.float64]:
        """A scaling slows the rotations down. That of Llama 3 spares the fast ones, and fades in between."""
        frequencies = rotary_frequencies(self.head_size, self._theta)
        spared = 0.0 if self._fade is None else np.interp(frequencies, self._fade, (0, 1))
        return frequencies * (spared + (1 - spared) / self._slowdown)

    def shapes(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The arrays of a checkpoint, apart from ``lm_head``, without the prefix "model.". Matrices are [out, in]."""
        size, queries, keys = self.size, self.heads * self.head_size, self.kv_heads * self.head_size
        matrices = {
            "self_attn.q_proj": (queries, size, self.qkv_bias),
            "self_attn.k_proj": (keys, size, self.qkv_bias),
            "self_attn.v_proj": (keys, size, self.qkv_bias),
            "self_attn.o_proj": (size, queries, self.proj_bias),
            "mlp.gate_proj": (self.ff_size, size, self.ff_bias),
            "mlp.up_proj": (self.ff_size, size, self.ff_bias),
            "mlp.down_proj": (size, self.ff_size, self.ff_bias),
        }
        yield "embed_tokens.weight", (self.vocab, size)
        yield "norm.weight", (size,)
        for layer in range(self.layers):
            for norm in ("input_layernorm", "post_attention_layernorm"):
                yield f"layers.{layer}.{norm}.weight", (size,)
            for name, (outputs, inputs, with_bias) in matrices.items():
                yield f"layers.{layer}.{name}.weight", (outputs, inputs)
                if with_bias:
                    yield f"layers.{layer}.{name}.bias", (outputs,)


def _unsupported(config: Mapping[str, Any], key: str, advice: str = "") -> CheckpointError:
    return CheckpointError(f"the model's config has {key} = {config.get(key)!r:.200}, which is not supported.{advice}")


def _get(config: Mapping[str, Any], key: str, default: Any) -> Any:
    value = default if config.get(key) is None else config[key]
    if value is None:
        raise CheckpointError(f"the model's config has no {key}.")
    return value


def _choice(config: Mapping[str, Any], key: str, choices: Collection[str], default: str | None = None) -> str:
    if not isinstance(value := _get(config, key, default), str) or value not in choices:
        raise _unsupported(config, key, f" It has to be one of {', '.join(map(repr, choices))}.")
    return value


def _count(config: Mapping[str, Any], key: str, default: int | None = None) -> int:
    if type(value := _get(config, key, default)) is not int or not 0 < value < _LIMIT:
        raise _unsupported(config, key, " It has to be an integer from 1 up, and below 2**63.")
    return value


def _number(config: Mapping[str, Any], key: str, default: float | None = None, *, zero: bool = False) -> float:
    value = _get(config, key, default)
    if type(value) not in (int, float) or not (0 < value < _LIMIT or (zero and value == 0)):
        raise _unsupported(
            config, key, f" It has to be a number {'from 0 up' if zero else 'above 0'}, and below 2**63."
        )
    return float(value)


def _flag(config: Mapping[str, Any], key: str) -> bool:
    if not isinstance(value := _get(config, key, False), bool):
        raise _unsupported(config, key, " It has to be true or false.")
    return value
