"""Importing a Llama model of Hugging Face Transformers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import backend_of
from seqloom.errors import CheckpointError
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.nn.norms import RMSNorm
from seqloom.nn.rotary_attention import RotaryPosCausalSelfAttention

__all__ = ["import_params_hf_llama_to_rf_transformer_decoder"]

Values = NDArray[Any]


def import_params_hf_llama_to_rf_transformer_decoder(model_hf: Any, model_rf: TransformerDecoder) -> None:
    """Copy the parameters and the norms' ``eps`` of a ``LlamaForCausalLM`` or ``LlamaModel``, on any backend.

    The decoder needs the same sizes, ``RotaryPosCausalSelfAttention``, ``RMSNorm``, ``FeedForwardGated``,
    ``pos_enc=None`` and ``input_embedding_scale=1``. Keys and values that several heads share are repeated. A
    ``LlamaModel`` has no output layer, so ``logits`` then stays as it is.
    """
    _check_architecture(model_hf.config, model_rf)
    source = {name.removeprefix("model."): backend_of(x).to_numpy(x) for name, x in model_hf.state_dict().items()}
    values = {"input_embedding.weight": source["embed_tokens.weight"], "final_layer_norm.scale": source["norm.weight"]}
    for key in model_rf.layers.keys():  # noqa: SIM118
        values |= _layer(source, f"layers.{key}.", model_hf.config)
    if model_rf.input_embedding is not None and model_rf.logits.weight is model_rf.input_embedding.weight:
        if not np.array_equal(
            source.get("lm_head.weight", source["embed_tokens.weight"]), source["embed_tokens.weight"]
        ):
            raise CheckpointError("this Llama has an output layer of its own. Build with share_embedding=False.")
    elif "lm_head.weight" in source:
        values["logits.weight"] = source["lm_head.weight"].T
    parameters = {name: p for name, p in model_rf.named_parameters() if name in values or name != "logits.weight"}
    for name in sorted({*values, *parameters}):
        given = values[name].shape if name in values else None
        expected = tuple(dim.width for dim in parameters[name].dims) if name in parameters else None
        if given != expected:
            raise CheckpointError(
                f"{name} is {given or 'missing'} in Llama, but {expected or 'missing'} in the decoder."
            )
    for name, parameter in parameters.items():
        parameter.assign(values[name])
    for module in model_rf.modules():
        if isinstance(module, RMSNorm):
            module.eps = model_hf.config.rms_norm_eps


def _check_architecture(config: Any, model: TransformerDecoder) -> None:
    """What the shapes of the parameters cannot tell."""
    rope = getattr(config, "rope_parameters", None) or {"rope_theta": config.rope_theta, **(config.rope_scaling or {})}
    attentions = [layer.self_att for layer in model.layers]
    requirements = {
        "Llama's rope_theta is 10000, without scaling": (
            rope["rope_theta"] == 10000 and rope.get("rope_type", "default") == "default"
        ),
        "the decoder has pos_enc=None and input_embedding_scale=1": (
            model.pos_enc is None and model.input_embedding_scale == 1
        ),
        f"the decoder has {config.num_hidden_layers} layers": len(attentions) == config.num_hidden_layers,
        f"each layer has a RotaryPosCausalSelfAttention with {config.num_attention_heads} heads": all(
            isinstance(att, RotaryPosCausalSelfAttention) and att.num_heads.width == config.num_attention_heads
            for att in attentions
        ),
    }
    for requirement, met in requirements.items():
        if not met:
            raise CheckpointError(f"a Llama model can only be imported if {requirement}.")


def _layer(source: dict[str, Values], prefix: str, config: Any) -> dict[str, Values]:
    """Llama's matrices are ``[out, in]``, and its biases are optional."""
    values = {
        "self_att_layer_norm.scale": source[f"{prefix}input_layernorm.weight"],
        "ff_layer_norm.scale": source[f"{prefix}post_attention_layernorm.weight"],
    }
    for kind in ("weight", "bias"):
        q, k, v, out = (source.get(f"{prefix}self_attn.{name}_proj.{kind}") for name in "qkvo")
        gate, up, down = (source.get(f"{prefix}mlp.{name}_proj.{kind}") for name in ("gate", "up", "down"))
        if q is not None and k is not None and v is not None and out is not None:
            values[f"self_att.qkv.{kind}"] = _fused(q, k, v, config.num_attention_heads).T
            values[f"self_att.proj.{kind}"] = out.T
        if gate is not None and up is not None and down is not None:
            values[f"ff.linear_ff.{kind}"], values[f"ff.linear_out.{kind}"] = np.concatenate([gate, up]).T, down.T
    return {prefix + name: value for name, value in values.items()}


def _fused(q: Values, k: Values, v: Values, heads: int) -> Values:
    size, rest = len(q) // heads, q.shape[1:]
    q, k, v = (np.repeat(x.reshape(-1, size, *rest), heads * size // len(x), axis=0) for x in (q, k, v))
    # Llama rotates feature i together with i + size / 2, and we rotate neighbours.
    paired = np.arange(size).reshape(2, -1).T.ravel()
    return np.concatenate([q[:, paired], k[:, paired], v], axis=1).reshape(-1, *rest)
