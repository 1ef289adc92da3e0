"""The text files of a model in Hugging Face's format, as people save them."""

import json
import shutil
from pathlib import Path

from seqloom.models.conversions.hf_files import ModelFiles
from tests.saving import Reader, check_in_the_c_locale, for_each

SHARD = Path(__file__).parents[1] / "fixtures" / "llama" / "llama" / "model.safetensors"


def shards(path):
    shutil.copyfile(SHARD, path.with_name("é.safetensors"))
    return [file.path.name for file in ModelFiles(path.parent, None).weights()]


def spelt(content):
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


CONFIG = {"model_type": "llama", "_name_or_path": "modèle"}
INDEX = {"weight_map": {"lm_head.weight": "é.safetensors"}}
READERS = {
    "config": Reader("config.json", spelt(CONFIG), lambda path: ModelFiles(path.parent, None).config(), CONFIG),
    "index": Reader("model.safetensors.index.json", spelt(INDEX), shards, ["é.safetensors"]),
}


@for_each(READERS)
def test_a_file_reads_like_the_clean_one(reader, tmp_path):
    reader.check_saved(tmp_path)


@for_each(READERS)
def test_another_encoding_is_named(reader, tmp_path):
    reader.check_encodings(tmp_path)


def test_the_locale_plays_no_part(tmp_path):
    check_in_the_c_locale("tests.core.test_saved_files", tmp_path)
