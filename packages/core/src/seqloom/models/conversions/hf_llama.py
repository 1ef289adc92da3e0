"""Importing the Llama family of Hugging Face Transformers."""

import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import backend_of
from seqloom.errors import CheckpointError
from seqloom.models.conversions.hf_files import ModelFiles
from seqloom.models.conversions.llama_config import LlamaConfig
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.models.feed_forward import FeedForwardGated
from seqloom.nn.norms import RMSNorm
from seqloom.nn.rotary_attention import GroupedQueryAttention, RotaryPosCausalSelfAttention
from seqloom.ops.functions import identity
from seqloom.ops.positions import rotary_frequencies
from seqloom.safetensors_file import SafetensorsFile
from seqloom.tensor import Dim, Tensor, convert_to_tensor
from seqloom.tensor.defaults import get_default_float_dtype, set_default_float_dtype_ctx

__all__ = ["import_params_hf_llama_to_rf_transformer_decoder", "load_llama"]

Values = NDArray[Any]
Stored = dict[str, tuple[SafetensorsFile, str]]
"""The file and the key of each array, by its name without the prefix "model."."""

_EMBEDDING, _OUTPUT = "embed_tokens.weight", "lm_head.weight"


def load_llama(
    source: str | os.PathLike[str], *, revision: str | None = None, dtype: str | None = None
) -> TransformerDecoder:
    """A Llama, Mistral or Qwen2 language model on the selected backend, from a folder or by its name on the hub.

    The parameters get ``dtype``, or else the default float dtype, whatever the files hold. ``revision`` is a branch,
    tag or commit on the hub.
    """
    files = ModelFiles(source, revision)
    config = LlamaConfig(files.config())
    stored = _by_name(files.weights())
    _check_arrays(stored, config, files.source)

    def read(name: str) -> Values:
        file, key = stored[name]
        return file.read(key)

    if config.tied and _OUTPUT in stored and not np.array_equal(read(_OUTPUT), read(_EMBEDDING)):
        raise CheckpointError(f"{files.source} has tie_word_embeddings, but its {_OUTPUT} is not the embedding.")
    with set_default_float_dtype_ctx(dtype or get_default_float_dtype()):
        decoder = _build(config)
    for name, values in _converted(read, config, config.kv_heads, with_output=not config.tied):
        decoder.get_deep(name).assign(values)
    return decoder


def _by_name(files: list[SafetensorsFile]) -> Stored:
    stored: Stored = {}
    for file in files:
        for key in file.names:
            if (name := key.removeprefix("model.")) in stored:
                raise CheckpointError(f"the array {name} is stored twice, in {stored[name][0].path} and {file.path}.")
            stored[name] = file, key
    return stored


def _check_arrays(stored: Stored, config: LlamaConfig, source: str) -> None:
    """This comes before the decoder is built, so that a config cannot ask for more memory than its files justify."""
    # Older checkpoints also hold the rotary frequencies, which transformers computes again too.
    spare = {name for name in stored if not name.endswith("rotary_emb.inv_freq")}
    output = [(_OUTPUT, (config.vocab, config.size))] if _OUTPUT in stored or not config.tied else []
    for name, shape in itertools.chain(config.shapes(), output):
        if name not in stored:
            raise CheckpointError(f"{source} lacks the array {name}, which its config calls for.")
        file, key = stored[name]
        if file.shape(key) != shape:
            raise CheckpointError(f"{key} in {file.path} has the shape {file.shape(key)}, but its config says {shape}.")
        if file.dtype(key) not in ("BF16", "F16", "F32", "F64"):
            raise CheckpointError(f"{key} in {file.path} is quantised to {file.dtype(key)}, which is not supported.")
        spare.remove(name)
    if spare:
        raise CheckpointError(f"{source} has the array {min(spare)}, for which its config has no use.")


def _build(config: LlamaConfig) -> TransformerDecoder:
    total = Dim(config.heads * config.head_size, name="attended")
    attention = {
        "class": GroupedQueryAttention,
        "key_dim_total": total,
        "value_dim_total": total,
        "num_kv_heads": config.kv_heads,
        "rope_frequencies": config.rope_frequencies(),
        "with_bias": config.qkv_bias,
        "with_proj_bias": config.proj_bias,
    }
    return TransformerDecoder(
        None,
        Dim(config.vocab, name="vocab"),
        config.size,
        num_layers=config.layers,
        num_heads=config.heads,
        layer_opts={"self_att": attention},
        ff={"class": FeedForwardGated, "with_bias": config.ff_bias},
        ff_dim=config.ff_size,
        ff_activation=config.activation,
        norm={"class": RMSNorm, "eps": config.eps},
        pos_enc=None,
        input_embedding_scale=1,
        share_embedding=config.tied,
        dropout=0.0,
        att_dropout=config.att_dropout,
    )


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
    if tied and not np.array_equal(source.get(_OUTPUT, source[_EMBEDDING]), source[_EMBEDDING]):
        raise CheckpointError("this Llama has an output layer of its own. Build with share_embedding=False.")
    grouped = isinstance(model_rf.layers[0].self_att, GroupedQueryAttention)
    kv_heads = config.kv_heads if grouped else config.heads
    values = dict(_converted(source.__getitem__, config, kv_heads, with_output=_OUTPUT in source and not tied))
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


def _converted(
    read: Callable[[str], Values], config: LlamaConfig, kv_heads: int, *, with_output: bool
) -> Iterator[tuple[str, Values]]:
    """The decoder's parameters, one at a time, for an attention with that many keys and values."""
    yield "input_embedding.weight", read(_EMBEDDING)
    yield "final_layer_norm.scale", read("norm.weight")
    if with_output:
        yield "logits.weight", read(_OUTPUT).T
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
