"""The text files of a model in Hugging Face's format, as people save them."""

import json
import shutil
from pathlib import Path

from seqloom.models.conversions.hf_files import ModelFiles
from tests.saving import Reader, checks_of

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


TestEachReader = checks_of("tests.core.test_saved_files", READERS)
