"""The dataset of a dict of texts, such as the output of a search."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.keys import KeyInfo
from seqloom_datasets.files import PathLike, as_paths, read_text
from seqloom_datasets.literals import parse_dict
from seqloom_datasets.strings import PackedStrings
from seqloom_datasets.vocab.base import Vocabulary, as_vocab

_FORMS = {"single": "a text", "list_with_scores": "a list of (score, text)"}


class TextDictDataset(CorpusDataset):
    """A file with a dict of tag -> text, or of tag -> [(score, text), ...]. Sequences sort by their characters.

    ``data`` has the ids of the text with the highest score. Lists also give ``data_flat`` (all texts in a row),
    ``data_seq_lens`` and ``scores``.
    """

    _tags: PackedStrings

    def __init__(
        self,
        *,
        filename: PathLike,
        item_format: str = "list_with_scores",
        vocab: Vocabulary | Mapping[str, Any],
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        if not isinstance(item_format, str) or item_format not in _FORMS:
            raise ConfigError(f"item_format must be 'single' or 'list_with_scores', not {item_format!r}.")
        self._sources, self.item_format, self.vocab = as_paths(filename), item_format, as_vocab(vocab)
        infos = {"data": KeyInfo.of_vocab(self.vocab)}
        if item_format != "single":
            infos |= {"data_flat": infos["data"], "data_seq_lens": KeyInfo("int32", 1), "scores": KeyInfo("float32", 1)}
        self._set_keys(infos)
        self._texts, self._scores, self._lengths = PackedStrings(), array("d"), array("i")
        self._bounds = array("q", [0])
        """Where each sequence's hypotheses start among the texts and the scores."""
        for line, tag, value in parse_dict(read_text(filename), filename):
            self._add(tag, [(0.0, value)] if item_format == "single" else value, f"{filename}, line {line}")
        for index in np.flatnonzero(self._tags.find(self._tags) != np.arange(len(self._tags)))[:1]:
            raise DataError(f"{filename} has the tag {self._tags[index]!r} twice.")

    def _add(self, tag: Any, hypotheses: Any, place: str) -> None:
        if not isinstance(tag, str) or not isinstance(hypotheses, list) or not all(map(_is_scored_text, hypotheses)):
            raise DataError(
                f"{place}: with item_format={self.item_format!r}, {tag!r:.80} needs {_FORMS[self.item_format]}."
            )
        for score, text in hypotheses:
            self._scores.append(score)
            self._texts.append(text)
        self._tags.append(tag)
        self._bounds.append(len(self._texts))
        self._lengths.append(sum(len(text) for _, text in hypotheses))

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        start, end = self._bounds[index : index + 2]
        ids = [self._encode(self.vocab, self._texts[row], index) for row in range(start, end)]
        if self.item_format == "single":
            return {"data": ids[0]}
        scores, nothing = np.array(self._scores[start:end]), np.zeros(0, np.int32)
        return {
            "data": ids[np.where(np.isnan(scores), -np.inf, scores).argmax()] if ids else nothing,
            "data_flat": np.concatenate([nothing, *ids]),
            "data_seq_lens": np.array([len(each) for each in ids], np.int32),
            "scores": scores.astype(np.float32),
        }

    def sort_lengths(self) -> Array:
        return np.asarray(self._lengths)


def _is_scored_text(item: Any) -> bool:
    match item:
        case (int() | float(), str()):
            return True
    return False
