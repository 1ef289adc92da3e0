"""Building a decoder from the files of a Llama, Mistral or Qwen2 model."""

import itertools
import os

import numpy as np

from seqloom.errors import CheckpointError
from seqloom.models.conversions.hf_files import ModelFiles
from seqloom.models.conversions.llama_config import LlamaConfig
from seqloom.models.conversions.llama_weights import EMBEDDING, OUTPUT, Values, converted
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.models.feed_forward import FeedForwardGated
from seqloom.nn.norms import RMSNorm
from seqloom.nn.rotary_attention import GroupedQueryAttention
from seqloom.safetensors_file import SafetensorsFile
from seqloom.tensor import Dim
from seqloom.tensor.defaults import get_default_float_dtype, set_default_float_dtype_ctx

Stored = dict[str, tuple[SafetensorsFile, str]]
"""The file and the key of each array, by its name without the prefix "model."."""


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

    if config.tied and OUTPUT in stored and not np.array_equal(read(OUTPUT), read(EMBEDDING)):
        raise CheckpointError(f"{files.source} has tie_word_embeddings, but its {OUTPUT} is not the embedding.")
    with set_default_float_dtype_ctx(dtype or get_default_float_dtype()):
        decoder = _build(config)
    for name, values in converted(read, config, config.kv_heads, with_output=not config.tied):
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
    output = [(OUTPUT, (config.vocab, config.size))] if OUTPUT in stored or not config.tied else []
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
