"""Copying a Llama model that Hugging Face Transformers has loaded into a decoder of one's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from seqloom.backend import backend_of
from seqloom.errors import CheckpointError
from seqloom.models.conversions.llama_config import LlamaConfig
from seqloom.models.conversions.llama_weights import EMBEDDING, OUTPUT, Values, converted
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.models.feed_forward import FeedForwardGated
from seqloom.nn.norms import RMSNorm
from seqloom.nn.rotary_attention import GroupedQueryAttention, RotaryPosCausalSelfAttention
from seqloom.ops.functions import identity
from seqloom.ops.positions import rotary_frequencies
from seqloom.tensor import Dim, Tensor, convert_to_tensor

__all__ = ["import_params_hf_llama_to_rf_transformer_decoder"]


def import_params_hf_llama_to_rf_transformer_decoder(model_hf: Any, model_rf: TransformerDecoder) -> None:
    """Copy the parameters and the norms' ``eps`` of a ``LlamaForCausalLM`` or ``LlamaModel``, on any backend.

    The decoder needs the same sizes and activation, ``RMSNorm``, ``FeedForwardGated``, ``pos_enc=None`` and
    ``input_embedding_scale=1``. Its attention is a ``GroupedQueryAttention``, or a ``RotaryPosCausalSelfAttention``,
    for which shared keys and values are repeated. A ``LlamaModel`` has no output layer, so ``logits`` then stays.
    """
    config = LlamaConfig(model_hf.config.to_dict())
    _check_architecture(config, model_rf)
    source = {name.removeprefix("model."): backend_of(x).to_numpy(x) for name, x in model_hf.state_dict().items()}
    tied = model_rf.input_embedding is not None and model_rf.logits.weight is model_rf.input_embedding.weight
    if tied and not np.array_equal(source.get(OUTPUT, source[EMBEDDING]), source[EMBEDDING]):
        raise CheckpointError("this Llama has an output layer of its own. Build with share_embedding=False.")
    grouped = isinstance(model_rf.layers[0].self_att, GroupedQueryAttention)
    kv_heads = config.kv_heads if grouped else config.heads
    values = dict(converted(source.__getitem__, config, kv_heads, with_output=OUTPUT in source and not tied))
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
            module.eps = config.eps


def _check_architecture(config: LlamaConfig, model: TransformerDecoder) -> None:
    """What the shapes of the parameters cannot tell."""
    attentions, plain = [layer.self_att for layer in model.layers], rotary_frequencies(config.head_size)
    norms = [norm for layer in model.layers for norm in (layer.self_att_layer_norm, layer.ff_layer_norm)]
    requirements = {
        "the decoder has pos_enc=None and input_embedding_scale=1": (
            model.pos_enc is None and model.input_embedding_scale == 1
        ),
        f"the decoder has {config.layers} layers": len(attentions) == config.layers,
        f"each layer has a RotaryPosCausalSelfAttention or GroupedQueryAttention with {config.heads} heads": all(
            isinstance(att, RotaryPosCausalSelfAttention | GroupedQueryAttention)
            and (att.num_heads.width, att.key_dim_per_head.width) == (config.heads, config.head_size)
            for att in attentions
        ),
        "the decoder has norm=RMSNorm": all(isinstance(norm, RMSNorm) for norm in (*norms, model.final_layer_norm)),
        f"each layer has a FeedForwardGated with the activation {config.activation.__name__} and a linear gate": all(
            isinstance(ff := layer.ff, FeedForwardGated)
            and _same(_curve(ff.activation), _curve(config.activation))
            and _same(_curve(ff.gate_activation), _curve(identity))
            for layer in model.layers
        ),
        "the attention has its rope_theta and scaling. load_llama builds a decoder that does": all(
            _same(getattr(att, "rope_frequencies", plain), config.rope_frequencies()) for att in attentions
        ),
    }
    for requirement, met in requirements.items():
        if not met:
            raise CheckpointError(f"a Llama model can only be imported if {requirement}.")


def _curve(function: Callable[[Tensor], Tensor]) -> Values:
    """Some values of an activation, since there are many ways to spell one."""
    result = function(convert_to_tensor(np.linspace(-1.0, 3.0, 5, dtype="float32"), dims=[Dim(5, name="points")]))
    return result.backend.to_numpy(result.raw_tensor)


def _same(a: Values, b: Values) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=0)
