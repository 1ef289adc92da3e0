"""Importing the Llama family. The stored logits are those of transformers: see make.py beside them."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import seqloom as sl
from seqloom.errors import CheckpointError
from seqloom.models import FeedForwardGated, TransformerDecoder, load_llama
from seqloom.models.conversions.hf_llama import import_params_hf_llama_to_rf_transformer_decoder
from seqloom.safetensors_file import SafetensorsFile
from tests.core.nn.support import assert_close, time_dim, values
from tests.manual import run_examples

FOLDER = Path(__file__).parents[2] / "fixtures" / "llama"
LABELS = [3, 0, 4, 4, 1, 2, 0, 3, 1, 1, 2, 4]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def logits_of(decoder, labels=LABELS):
    time = sl.Dim(len(labels), name="time")
    labels = sl.convert_to_tensor(np.array(labels, "int32"), dims=[time], sparse_dim=decoder.vocab_dim)
    return values(decoder(labels, spatial_dim=time, state=decoder.default_initial_state(batch_dims=[]))[0])


def assert_gives_logits_of(decoder, name):
    assert_close(logits_of(decoder), np.load(FOLDER / name / "logits.npy"))


def edited(tmp_path, name, without=(), **changes):
    """A copy of a stored model with another config."""
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config if key not in without}))
    return folder


def with_arrays(folder, **arrays):
    """Replace arrays of a model, or with None remove them."""
    arrays = load_file(folder / "model.safetensors") | arrays
    save_file({name: x.copy() for name, x in arrays.items() if x is not None}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("name", ["llama", "biased", "llama3", "mistral", "qwen2"])
def test_the_logits_are_those_of_transformers(backend, name):
    assert_gives_logits_of(load_llama(FOLDER / name), name)


def test_steps_after_prompts_of_different_lengths(backend):
    decoder, expected = load_llama(FOLDER / "llama3"), np.load(FOLDER / "llama3" / "logits.npy")
    batch, labels, lengths = sl.Dim(2, name="batch"), np.array(LABELS, "int32"), np.array([5, 2])
    time = time_dim(lengths, batch)
    with sl.get_backend().inference():
        prompts = sl.convert_to_tensor(np.tile(labels[:5], (2, 1)), dims=[batch, time], sparse_dim=decoder.vocab_dim)
        _, state = decoder(prompts, spatial_dim=time, state=decoder.default_initial_state(batch_dims=[batch]))
        for step in range(3):
            label = sl.convert_to_tensor(labels[lengths + step], dims=[batch], sparse_dim=decoder.vocab_dim)
            logits, state = decoder(label, spatial_dim=sl.single_step_dim, state=state)
            assert_close(logits, expected[lengths + step])
    assert values(state["0"].self_att.k_accum).size == 2 * 8 * 2 * 8  # Two keys for the four heads.


@pytest.mark.parametrize(
    ("name", "scaling"),
    [
        ("llama3", {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}),
        ("mistral", {"type": "linear"}),
    ],
)
def test_the_older_spelling_of_rope(tmp_path, name, scaling):
    rope = json.loads((FOLDER / name / "config.json").read_text())["rope_parameters"]
    scaling = {**scaling, "factor": rope["factor"], "original_max_position_embeddings": 32}
    folder = edited(tmp_path, name, ["rope_parameters"], rope_theta=rope["rope_theta"], rope_scaling=scaling)
    assert_gives_logits_of(load_llama(folder), name)


def test_a_checkpoint_as_the_first_llamas_were_saved(tmp_path):
    folder = edited(tmp_path, "llama", ["rope_parameters", "head_dim", "num_key_value_heads", "mlp_bias"])
    config = folder / "config.json"
    config.write_text(config.read_text().replace(", ", ",\r\n"), "utf-8-sig")
    with_arrays(folder, **{"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(2, "float32")})
    assert_gives_logits_of(load_llama(str(folder)), "llama")


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("mistral", {"sliding_window": 64, "max_position_embeddings": 64}),
        ("qwen2", {"sliding_window": 4}),
        ("qwen2", {"sliding_window": 4, "use_sliding_window": True}),
        ("qwen2", {"sliding_window": 4, "use_sliding_window": True, "layer_types": None, "max_window_layers": 1}),
    ],
)
def test_a_window_that_hides_nothing_is_accepted(tmp_path, name, changes):
    assert_gives_logits_of(load_llama(edited(tmp_path, name, **changes)), name)


def test_the_dtype_can_be_chosen():
    decoder = load_llama(FOLDER / "llama3", dtype="float64")
    assert {parameter.dtype for parameter in decoder.parameters()} == {"float64"}
    assert_gives_logits_of(decoder, "llama3")


WINDOW = {"sliding_window": 4, "use_sliding_window": True}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("llama", {"model_type": "gemma"}, "model_type = 'gemma'"),
        ("llama", {"hidden_act": "relu2"}, "hidden_act = 'relu2'"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope_type = 'dynamic'"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type = 'yarn'"),
        ("llama", {"rope_parameters": {"rope_type": "linear"}}, "has no factor"),
        ("llama", {"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "rope_parameters = "),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config = "),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map = "),
        ("llama", {"hidden_size": "8"}, "hidden_size = '8'.*integer"),
        ("llama", {"rms_norm_eps": 10**400}, "rms_norm_eps = 1000.*below"),
        ("llama3", {"original_max_position_embeddings": 10**400}, "original_max_position_embeddings = 1000.*below"),
        ("llama", {"vocab_size": None}, "has no vocab_size"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads = 3"),
        ("llama", {"vocab_size": 10**12}, r"embed_tokens.weight .* has the shape \(5, 8\)"),
        ("llama", {"num_hidden_layers": 10**12}, "lacks the array layers.2.input_layernorm"),
        ("llama", {"num_hidden_layers": 1}, "has the array layers.1.input_layernorm"),
        ("llama", {"tie_word_embeddings": True}, "lm_head.weight is not the embedding"),
        ("biased", {"tie_word_embeddings": False}, "lacks the array lm_head.weight"),
        ("mistral", {"sliding_window": 4}, "sliding_window = 4"),
        ("mistral", {"without": ["sliding_window"]}, "sliding_window = 4096"),
        ("qwen2", {**WINDOW, "layer_types": ["sliding_attention"]}, "sliding_window = 4"),
        ("qwen2", {**WINDOW, "layer_types": None, "max_window_layers": 0}, "sliding_window = 4"),
    ],
)
def test_a_config_that_would_give_other_results_is_refused_by_name(tmp_path, name, changes, message):
    with pytest.raises(CheckpointError, match=message):
        load_llama(edited(tmp_path, name, **changes))


SHARD, INDEX = "model-00002-of-00002.safetensors", "model.safetensors.index.json"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "cannot be read as JSON"),
        ("config.json", "[" * 100_000, "cannot be read as JSON"),
        ("config.json", "[]", "must hold a JSON object"),
        ("config.json", " " * (17 << 20), "limit of 16 MiB"),
        (INDEX, None, "pytorch_model.bin is a pickle"),
        (INDEX, '{"weight_map": {"lm_head.weight": "../llama/model.safetensors"}}', "names files beside it"),
        (INDEX, json.dumps({"weight_map": {"lm_head.weight": "x" * 5000}}), "lacks 'xxx"),
        (SHARD, "", "is damaged"),
        (SHARD, "\x7f" * 99, "is damaged"),
        (SHARD, None, f"lacks '{SHARD}'"),
        (SHARD, "version 1\noid sha256:0\nsize 2400\n", "is damaged, or only Git LFS' pointer"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_are_named(tmp_path, file, content, message):
    path = edited(tmp_path, "llama3") / file
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(CheckpointError, match=message):
        load_llama(path.parent)


def test_quantised_arrays_are_refused(tmp_path):
    folder = with_arrays(edited(tmp_path, "llama"), **{"lm_head.weight": np.zeros((5, 8), "int8")})
    with pytest.raises(CheckpointError, match="quantised to I8"):
        load_llama(folder)


def test_an_array_that_is_stored_twice_is_refused(tmp_path):
    folder = with_arrays(edited(tmp_path, "llama"), **{"norm.weight": np.zeros(8, "float32")})
    with pytest.raises(CheckpointError, match=r"norm\.weight is stored twice"):
        load_llama(folder)


def test_a_link_that_leads_nowhere_is_named(tmp_path):
    (tmp_path / "config.json").symlink_to("../../blobs/0")
    with pytest.raises(CheckpointError, match=r"config\.json is a link to \.\./\.\./blobs/0"):
        load_llama(tmp_path)


def test_a_file_that_cannot_be_opened_gives_the_systems_reason(tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
        SafetensorsFile(loop)


@pytest.mark.parametrize("source", ["./missing", "~no-such-user/model", "llama/config.json", Path("x" * 5000)])
def test_a_path_is_not_looked_for_on_the_hub(monkeypatch, source):
    monkeypatch.chdir(FOLDER)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(CheckpointError, match="Name the one that holds"):
        load_llama(source)


def test_the_hub_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"someone/model is no folder.*pip install huggingface_hub"):
        load_llama("someone/model")


def test_only_the_files_that_are_needed_are_downloaded(monkeypatch):
    errors = SimpleNamespace(EntryNotFoundError=KeyError, LocalEntryNotFoundError=(), HFValidationError=ValueError)
    requests = []

    def download(model, file, revision):
        requests.append(file)
        if (model, revision) != ("someone/model", "v1"):
            raise OSError("404")
        return {path.name: str(path) for path in (FOLDER / "llama3").iterdir()}[file]

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(errors=errors, hf_hub_download=download))
    assert_gives_logits_of(load_llama("someone/model", revision="v1"), "llama3")
    assert requests == ["config.json", "model.safetensors", INDEX, "model-00001-of-00002.safetensors", SHARD]
    with pytest.raises(CheckpointError, match="the hub does not give it: 404"):
        load_llama("someone/other")


def in_memory(name, **changes):
    """What the import needs of a LlamaForCausalLM."""
    config = json.loads((FOLDER / name / "config.json").read_text()) | changes
    arrays = load_file(FOLDER / name / "model.safetensors")
    return SimpleNamespace(config=SimpleNamespace(to_dict=lambda: config), state_dict=lambda: arrays)


def own_decoder(*, with_bias=False, attention=None, **options):
    parts = {"norm": sl.RMSNorm, "ff": sl.build_dict(FeedForwardGated, ff_dim=6, with_bias=with_bias)}
    attention = attention or sl.build_dict(sl.RotaryPosCausalSelfAttention)
    parts["layer_opts"] = {"self_att": attention | {"with_bias": with_bias}}
    defaults = {"num_layers": 2, "num_heads": 2, "pos_enc": None, "input_embedding_scale": 1, "share_embedding": False}
    return TransformerDecoder(None, sl.Dim(5), 8, **parts | defaults | options)


BIASED = {"with_bias": True, "share_embedding": True}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("llama", {}),
        ("llama", {"ff_activation": lambda x: x * sl.sigmoid(x)}),
        ("biased", BIASED),
        ("biased", {**BIASED, "attention": sl.build_dict(sl.GroupedQueryAttention, num_kv_heads=1)}),
    ],
)
def test_a_model_in_memory_is_imported_into_ones_own_decoder(backend, name, options):
    decoder = own_decoder(**options)
    import_params_hf_llama_to_rf_transformer_decoder(in_memory(name), decoder)
    assert_gives_logits_of(decoder, name)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"input_embedding_scale": 2}, "input_embedding_scale=1"),
        ({}, {"num_heads": 4}, "with 2 heads"),
        ({}, {"share_embedding": True}, "share_embedding=False"),
        ({}, {"with_bias": True}, r"layers.0.ff.linear_ff.bias is missing in Llama, but \(12,\)"),
        ({}, {"norm": sl.build_dict(sl.LayerNorm, with_bias=False)}, "norm=RMSNorm"),
        ({"hidden_act": "gelu"}, {}, "the activation gelu"),
        ({}, {"ff": sl.build_dict(FeedForwardGated, ff_dim=6, gate_activation=sl.tanh)}, "a linear gate"),
        ({"rope_parameters": {"rope_theta": 500}}, {}, "rope_theta"),
    ],
)
def test_a_decoder_that_does_not_fit_is_refused_and_stays_as_it_was(changes, options, message):
    decoder = own_decoder(**options)
    before = logits_of(decoder)
    with pytest.raises(CheckpointError, match=message):
        import_params_hf_llama_to_rf_transformer_decoder(in_memory("llama", **changes), decoder)
    np.testing.assert_array_equal(logits_of(decoder), before)


def test_the_manuals_example_on_a_tiny_model(backend, tmp_path, monkeypatch):
    tokenizer = SimpleNamespace(encode=lambda _: SimpleNamespace(ids=LABELS), decode=list, token_to_id=lambda _: None)
    module = SimpleNamespace(Tokenizer=SimpleNamespace(from_pretrained=lambda _: tokenizer))
    monkeypatch.setitem(sys.modules, "tokenizers", module)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FOLDER / "llama", SMOL)  # A folder of that name goes before the hub.
    answer = run_examples("docs/llama.md")["answer"]
    assert (len(answer), answer[0]) == (40, np.load(FOLDER / "llama" / "logits.npy")[-1].argmax())


@pytest.mark.slow
def test_a_real_model_agrees_with_transformers(backend):
    """It downloads 270 MB, and runs the manual's example."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    example = run_examples("docs/llama.md")
    original = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    with torch.no_grad():
        whole = original.generate(torch.tensor([example["ids"]]), do_sample=False, max_new_tokens=40)
        expected = original(whole).logits[0].numpy()
    assert example["answer"] == example["tokenizer"].decode(whole[0, len(example["ids"]) :].tolist())
    with sl.get_backend().inference():
        difference = np.abs(logits_of(example["decoder"], whole[0].tolist()) - expected).max()
    print(f"{len(expected)} positions, largest difference {difference:.1e}: {example['answer']!r}")
    assert difference < 1e-3
