"""Vocabularies that other libraries' tokenizers implement."""

import json
import os
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from seqloom.errors import ConfigError, DataError
from seqloom.libraries import require
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike, open_binary
from seqloom_datasets.vocab.base import Vocabulary

_OWN_OPTIONS = ("control_symbols", "user_defined_symbols", "seq_postfix", "num_labels")


class SentencePieces(Vocabulary):
    """A SentencePiece model. The options are those of ``SentencePieceProcessor``, such as ``model_file``."""

    def __init__(self, **opts: Any):
        own = {name: opts.pop(name) for name in _OWN_OPTIONS if name in opts}
        path = opts.pop("model_file", None)
        if path is not None:
            with open_binary(path) as file:
                opts["model_proto"] = file.read()
        elif "model_proto" not in opts:
            raise ConfigError("SentencePieces needs a model_file.")
        try:
            self.sp = model = require("SentencePieces", "sentencepiece").SentencePieceProcessor(**opts)
        except (RuntimeError, ValueError) as error:
            raise DataError(f"{path} is not a SentencePiece model: {error}") from None
        if not (size := model.get_piece_size()):
            raise DataError(f"{path} is empty, but should hold a SentencePiece model.")
        self._samples = bool(opts.get("enable_sampling"))
        super().__init__(
            path,
            labels=model.id_to_piece(list(range(size))),
            unknown_label=model.unk_id(),
            bos_label=model.bos_id(),
            eos_label=model.eos_id(),
            pad_label=model.pad_id(),
            **own,
        )

    @property
    def _is_random(self) -> bool:
        return self._samples

    def set_random_seed(self, seed: int) -> None:
        require("SentencePieces", "sentencepiece").set_random_generator_seed(seed)

    def get_seq(self, sentence: str) -> list[int]:
        return [*self.sp.encode(sentence, out_type=int), *self.seq_postfix]

    def _join(self, ids: list[int]) -> str:
        return str(self.sp.decode(list(map(self.to_id, ids))))


class HuggingFaceTokenizer(Vocabulary):
    """The ``tokenizer`` of ``transformers``, or the one stored in ``huggingface_repo_dir``.

    ``bpe_dropout`` is the chance with which each merge is undone, from the whole token down. The library's own dropout
    is not used, because it cannot be seeded.
    """

    def __init__(
        self,
        *,
        huggingface_repo_dir: PathLike | None = None,
        tokenizer: Any = None,
        map_bos_to_eos: bool = False,
        text_preprocessing: Callable[[str], str] | None = None,
        bpe_dropout: float = 0.0,
        add_special_tokens: bool | None = None,
    ):
        if (huggingface_repo_dir is None) == (tokenizer is None):
            raise ConfigError("HuggingFaceTokenizer needs either huggingface_repo_dir or tokenizer.")
        self.tokenizer = tokenizer if huggingface_repo_dir is None else _load_tokenizer(huggingface_repo_dir)
        self.text_preprocessing, self.bpe_dropout = text_preprocessing, bpe_dropout
        self._add_special_tokens = add_special_tokens is not False
        labels = self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer))))
        bos, eos = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id
        super().__init__(
            huggingface_repo_dir,
            labels=[label or "" for label in labels],
            unknown_label=self.tokenizer.unk_token_id,
            bos_label=eos if map_bos_to_eos else bos,
            eos_label=eos,
            pad_label=self.tokenizer.pad_token_id,
        )
        self._parts = self._read_merges() if bpe_dropout else {}
        self._random = random.Random(0)

    @property
    def _is_random(self) -> bool:
        return bool(self.bpe_dropout)

    def set_random_seed(self, seed: int) -> None:
        self._random.seed(seed)

    def get_seq(self, sentence: str) -> list[int]:
        text = self.text_preprocessing(sentence) if self.text_preprocessing else sentence
        ids: list[int] = self.tokenizer(text, add_special_tokens=self._add_special_tokens)["input_ids"]
        return list(self._undo_merges(ids)) if self.bpe_dropout else ids

    def get_seq_labels(self, seq: Iterable[int] | Array) -> str:
        """The text that the tokenizer decodes the ids to."""
        return str(self.tokenizer.decode(list(map(int, seq)), skip_special_tokens=True))

    def _join(self, ids: list[int]) -> str:
        return self.get_seq_labels(ids)

    def _undo_merges(self, ids: Iterable[int]) -> Iterator[int]:
        for index in ids:
            if index in self._parts and self._random.random() < self.bpe_dropout:
                yield from self._undo_merges(self._parts[index])
            else:
                yield index

    def _read_merges(self) -> dict[int, tuple[int, int]]:
        model = json.loads(self.tokenizer.backend_tokenizer.to_str())["model"]
        if model["type"] != "BPE":
            raise ConfigError(f"bpe_dropout needs a BPE tokenizer, but {self} is of the type {model['type']}.")
        ids, prefix = model["vocab"], model["continuing_subword_prefix"] or ""
        merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in reversed(model["merges"])]
        return {ids[left + right.removeprefix(prefix)]: (ids[left], ids[right]) for left, right in merges}


def _load_tokenizer(directory: PathLike) -> Any:
    loader = require("HuggingFaceTokenizer", "transformers").AutoTokenizer
    try:
        return loader.from_pretrained(os.fspath(directory), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise DataError(f"No tokenizer can be loaded from {directory}: {error}") from error
