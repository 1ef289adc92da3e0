"""The vocabulary of words, from which all others derive."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike
from seqloom_datasets.options import construct, subclasses_by_name
from seqloom_datasets.vocab.formats import LabelIndex, index_labels, read_special_symbols, read_vocab_file

Label = str | int | None
"""A label, its id, or none, which -1 stands for too."""

_DEFAULT: Any = object()
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"


class UnknownLabelError(DataError, KeyError):
    """A label or an id is not in the vocabulary."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes.


class Vocabulary:
    """Maps the words of a text, which white space separates, to ids.

    The labels come from ``vocab_file`` or from ``labels``. ``unknown_label`` stands in for words that are missing;
    with None they are an error. ``seq_postfix`` holds ids to append to every text. The special labels may be given as
    ids too, and their ids are the attributes ``unknown_label_id``, ``bos_label_id``, ``eos_label_id`` and
    ``pad_label_id``, or None. ``special_symbols_via_file`` is a file with a dict of such options.
    """

    def __init__(
        self,
        vocab_file: PathLike | None = None,
        *,
        special_symbols_via_file: PathLike | None = None,
        unknown_label: Label = _DEFAULT,
        bos_label: Label = None,
        eos_label: Label = None,
        pad_label: Label = None,
        control_symbols: Mapping[str, Label] | None = None,
        user_defined_symbols: Mapping[str, Label] | None = None,
        num_labels: int | None = None,
        seq_postfix: Sequence[int | str] | int | None = None,
        labels: Sequence[str] | Callable[[], Sequence[str]] | None = None,
        single_whitespace_split: bool = False,
    ):
        self.vocab_file, self.single_whitespace_split = vocab_file, single_whitespace_split
        if labels is not None:
            labels = labels() if callable(labels) else labels
            self._ids, self._labels = index_labels(((i, label, i) for i, label in enumerate(labels)), "labels", "item")
        elif vocab_file is not None:
            self._ids, self._labels = self._load(vocab_file)
        else:
            raise ConfigError(f"{type(self).__name__} needs a vocab_file or labels.")
        self.num_labels = len(self._labels)
        if num_labels not in (None, self.num_labels):
            raise ConfigError(f"{self} has {self.num_labels} labels, but num_labels is {num_labels}.")

        stored = read_special_symbols(special_symbols_via_file) if special_symbols_via_file else {}

        def special(option: str, label: Label) -> int | None:
            return self._special_id(option, stored.get(option) if label is None else label)

        if unknown_label is _DEFAULT:
            unknown_label = stored.get("unknown_label", "UNK")
        self.unknown_label_id = self._special_id("unknown_label", unknown_label)
        if isinstance(unknown_label, int):
            unknown_label = None if self.unknown_label_id is None else self._labels[unknown_label]
        self.unknown_label = unknown_label
        self.bos_label_id = special("bos_label", bos_label)
        self.eos_label_id = special("eos_label", eos_label)
        self.pad_label_id = special("pad_label", pad_label)
        self.control_symbol_ids, self.user_defined_symbol_ids = (
            {name: self._special_id(option, label) for name, label in (given or stored.get(option) or {}).items()}
            for option, given in [("control_symbols", control_symbols), ("user_defined_symbols", user_defined_symbols)]
        )
        postfix = [seq_postfix] if isinstance(seq_postfix, int | str) else seq_postfix or []
        self.seq_postfix = [self.label_to_id(label) if isinstance(label, str) else label for label in postfix]

    @classmethod
    def create_vocab(cls, **opts: Any) -> "Vocabulary":
        """The vocabulary that ``opts`` describe. Their ``class`` is a name or a subclass."""
        classes = subclasses_by_name(Vocabulary)
        kind = opts.pop("class", "BytePairEncoding" if "bpe_file" in opts else cls)
        if isinstance(kind, str):
            if kind not in classes:
                raise ConfigError(f"There is no vocabulary class {kind!r}.{did_you_mean(kind, classes)}")
            kind = classes[kind]
        vocab: Vocabulary = construct(kind, opts)
        return vocab

    @classmethod
    def create_vocab_from_labels(cls, labels: Sequence[str], **kwargs: Any) -> "Vocabulary":
        """A vocabulary with no unknown label by default. If the labels are single characters, it splits into those."""
        options = {"labels": labels, "unknown_label": None, "vocab_file": None}
        if list(labels) == [chr(byte) for byte in range(256)]:
            return cls.create_vocab(**{"class": "Utf8ByteTargets"}, **kwargs)
        if len(labels) < 1000 and all(len(label) == 1 for label in labels):
            options["class"] = "CharacterTargets"
        return Vocabulary.create_vocab(**options | kwargs)

    @classmethod
    def create_vocab_dict_from_labels(cls, labels: Sequence[str]) -> dict[str, int]:
        """Label -> id."""
        return {label: index for index, label in enumerate(labels)}

    def __repr__(self) -> str:
        source = repr(str(self.vocab_file)) if self.vocab_file else f"{self.num_labels} labels"
        return f"{type(self).__name__}({source})"

    @property
    def labels(self) -> list[str]:
        """The label of each id. Of labels that share an id, it is the one that sorts last."""
        return self._labels

    def is_id_valid(self, idx: int) -> bool:
        """Whether a label has this id."""
        return 0 <= idx < self.num_labels

    def label_to_id(self, label: str, default: Any = KeyError) -> Any:
        """The id of a label. A missing one gives ``default``, or an error if there is none."""
        if label not in self._ids and default is KeyError:
            raise UnknownLabelError(f"{label!r} is not in {self}.")
        return self._ids.get(label, default)

    def id_to_label(self, idx: int, default: Any = KeyError) -> Any:
        """The label of an id. One out of range gives ``default``, or an error if there is none."""
        if self.is_id_valid(idx):
            return self._labels[idx]
        if default is KeyError:
            raise UnknownLabelError(f"The id {idx} is not in {self}, whose ids end at {self.num_labels - 1}.")
        return default

    def to_id(self, label: Label, default: Any = KeyError, allow_none: bool = False) -> Any:
        """The id of a label, or the id itself once it is checked."""
        if isinstance(label, str):
            return self.label_to_id(label, default)
        if label is None or label == -1:
            if allow_none:
                return None
            label = -1
        return label if self.is_id_valid(label) else self.id_to_label(label, default)

    def get_seq(self, sentence: str) -> list[int]:
        """The ids of a text."""
        return self.get_seq_indices(self._split(sentence)) + self.seq_postfix

    def get_seq_indices(self, seq: Iterable[str]) -> list[int]:
        """The ids of labels."""
        ids, unknown = self._ids, self.unknown_label_id
        if unknown is not None:
            return [ids.get(label, unknown) for label in seq]
        try:
            return [ids[label] for label in seq]
        except KeyError as error:
            raise UnknownLabelError(f"{error.args[0]!r} is not in {self}, which has no unknown_label.") from None

    def get_seq_labels(self, seq: Iterable[int] | Array) -> str:
        """The labels of ids, with spaces between them. Subwords are not merged."""
        return " ".join(map(self.id_to_label, seq))

    def decode(self, seq: Iterable[int] | Array) -> str:
        """The text of ids, with subwords merged, and without ``seq_postfix`` and the start, end and pad labels."""
        ids, postfix = [int(index) for index in seq], self.seq_postfix
        if postfix and ids[-len(postfix) :] == postfix:
            del ids[-len(postfix) :]
        silent = {self.bos_label_id, self.eos_label_id, self.pad_label_id} - {self.unknown_label_id}
        return self._join([index for index in ids if index not in silent])

    def serialize_labels(self, data: Array) -> str:
        """The same as :meth:`get_seq_labels`."""
        return self.get_seq_labels(data)

    @property
    def _is_random(self) -> bool:
        """Whether :meth:`get_seq` may sample."""
        return type(self).set_random_seed is not Vocabulary.set_random_seed

    def set_random_seed(self, seed: int) -> None:
        """Seed the sampling, if there is any."""

    def _load(self, vocab_file: PathLike) -> LabelIndex:
        return read_vocab_file(vocab_file)

    def _split(self, sentence: str) -> Iterable[str]:
        """The labels of a text."""
        return sentence.split(" ") if self.single_whitespace_split else sentence.split()

    def _join(self, ids: list[int]) -> str:
        """Undo :meth:`_split`. The labels may be subwords of SentencePiece, or of subword-nmt."""
        if self._marks_word_starts:
            return "".join(map(self.id_to_label, ids)).replace(WORD_START, " ").strip()
        return re.sub("@@( |$)", "", self.get_seq_labels(ids))

    @functools.cached_property
    def _marks_word_starts(self) -> bool:
        return any(label.startswith(WORD_START) and label != WORD_START for label in self._labels)

    def _special_id(self, option: str, label: Label) -> int | None:
        try:
            found: int | None = self.to_id(label, allow_none=True)
        except UnknownLabelError as error:
            raise UnknownLabelError(f"{error} Set {option} to one of its labels, or to None.") from None
        return found


def as_vocab(description: Vocabulary | Mapping[str, Any]) -> Vocabulary:
    """A vocabulary, given as itself or by the options of :meth:`Vocabulary.create_vocab`."""
    if isinstance(description, Vocabulary):
        return description
    if not isinstance(description, Mapping):
        raise ConfigError(
            f"A vocabulary is described by a dict such as {{'vocab_file': 'words.txt'}}, not by {description!r:.100}."
        )
    return Vocabulary.create_vocab(**description)
