"""Datasets that compute their sequences, for tests and examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.dataset import Indices, Tags
from seqloom_datasets.base.keys import KeyInfo, convert_data_dims, keys_of_templates, templates_by_key
from seqloom_datasets.options import check_count
from seqloom_datasets.strings import NumberedStrings, PackedStrings

_SYMBOLS = "123ABCXYZ"


class GeneratedDataset(CorpusDataset):
    """``num_seqs`` sequences that are computed from their index."""

    def __init__(self, num_seqs: float, infos: Mapping[str, KeyInfo], **kwargs: Any):
        super().__init__(**kwargs)
        is_round = isinstance(num_seqs, float) and num_seqs.is_integer()  # Such as 1e6.
        self._tags = NumberedStrings("seq-", check_count(self, "num_seqs", int(num_seqs) if is_round else num_seqs))
        self._set_keys(infos)
        self._rng = np.random.RandomState(0)

    def _rng_for_seq(self, index: int) -> np.random.RandomState:
        """A generator that depends on the index and on the epoch's seed."""
        self._rng.seed((self._get_random_seed_for_epoch(self.epoch), index))
        return self._rng


class Task12AXDataset(GeneratedDataset):
    """The 12AX task of working memory: answer 1 to the X of an A-X after a 1, and to the Y of a B-Y after a 2."""

    def __init__(self, num_seqs: int, **kwargs: Any):
        infos = {"data": KeyInfo("float32", 9, (9,)), "classes": KeyInfo("int32", 2, sparse=True)}
        super().__init__(num_seqs, infos, **kwargs)

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        text = self._draw_text(self._rng_for_seq(index))
        classes, digit, letter = [], "", ""
        for symbol in text:
            classes.append(digit + letter + symbol in ("1AX", "2BY"))
            if symbol in "12":
                digit = symbol
            elif symbol in "ABXY":
                letter = symbol if symbol in "AB" else ""
        one_hot = np.eye(9, dtype=np.float32)[[_SYMBOLS.index(symbol) for symbol in text]]
        return {"data": one_hot, "classes": np.array(classes, np.int32)}

    def _draw_text(self, rng: np.random.RandomState) -> str:
        def pick(choices: Sequence[str]) -> str:
            return choices[rng.randint(len(choices))]

        length, text = rng.randint(10, 100), pick(["", "1", "2"])
        while len(text) < length:
            if rng.random_sample() < 0.5:
                text += pick("12")
            if rng.random_sample() < 0.9:
                text += pick(["AX", "BY"])
            while rng.random_sample() < 0.5:
                text += pick(_SYMBOLS)
        return text[:length]


class DummyDataset(GeneratedDataset):
    """Features and classes that count upwards from the sequence's index."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        num_seqs: int,
        seq_len: int = 2,
        input_max_value: float = 10.0,
        input_shift: float | None = None,
        input_scale: float | None = None,
        **kwargs: Any,
    ):
        self._num_classes = convert_data_dims(output_dim)["classes"][0]
        features = KeyInfo("float32", input_dim, (input_dim,))
        classes = KeyInfo("int32", self._num_classes, sparse=True)
        super().__init__(num_seqs, {"data": features, "classes": classes}, **kwargs)
        self.seq_len, self.input_max_value = seq_len, input_max_value
        self.input_shift = -input_max_value / 2 if input_shift is None else input_shift
        self.input_scale = 1 / input_max_value if input_scale is None else input_scale

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        size = self.seq_len * self.num_inputs
        data = ((index + np.arange(size)) % self.input_max_value + self.input_shift) * self.input_scale
        classes = (index + size + np.arange(self.seq_len)) % self._num_classes
        return {"data": data.reshape(self.seq_len, -1).astype(np.float32), "classes": classes.astype(np.int32)}


class DummyGenericDataset(GeneratedDataset):
    """Random values for a template in the form of ``extern_data``.

    ``seq_lens`` is a length or a range (least, most), or a dict of them by key or dim, with None for the rest. Keys
    that share a dim share its lengths.
    """

    def __init__(self, data_template: Any, num_seqs: int, *, seq_lens: Any = None, **kwargs: Any):
        templates = templates_by_key(data_template, "data_template")
        super().__init__(num_seqs, keys_of_templates(templates, "data_template"), **kwargs)
        self._axes = {key: _axes_of(key, value, self._key_infos[key]) for key, value in templates.items()}
        self._seq_lens = seq_lens if isinstance(seq_lens, Mapping) else {None: seq_lens}

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        rng = self._rng_for_seq(index)
        sizes: dict[object, int] = {}
        arrays = {}
        for key, info in self._key_infos.items():
            for axis in self._axes[key]:
                if axis not in sizes:
                    sizes[axis] = axis if isinstance(axis, int) else self._draw_length(rng, axis, key)
            shape = tuple(sizes[axis] for axis in self._axes[key])
            if info.dtype.startswith("float"):
                arrays[key] = rng.uniform(-1, 1, shape).astype(info.dtype)
            else:
                values = rng.randint(info.dim if info.sparse and info.dim else 2, size=shape)
                arrays[key] = np.asarray(values, str if info.dtype == "string" else info.dtype)
        return arrays

    def _draw_length(self, rng: np.random.RandomState, axis: object, key: str) -> int:
        given = (self._seq_lens.get(name) for name in (axis, key, None))
        lengths = next((value for value in given if value is not None), (5, 15))
        return lengths if isinstance(lengths, int) else int(rng.randint(lengths[0], lengths[1] + 1))


class AnythingDataset(GeneratedDataset):
    """Has a sequence for every tag, to fill in keys that the other parts of a ``MetaDataset`` lack.

    ``data_keys`` maps each key to its ``shape`` with the time axis, its ``dtype``, and ``dim`` and ``sparse`` if it
    holds classes. The arrays are zeros, and dynamic axes have length 1.
    """

    def __init__(self, *, data_keys: Mapping[str, Mapping[str, Any]], **kwargs: Any):
        super().__init__(1, keys_of_templates(data_keys, "data_keys"), **kwargs)
        axes = {key: _axes_of(key, value, self._key_infos[key]) for key, value in data_keys.items()}
        self._shapes = {key: [axis if isinstance(axis, int) else 1 for axis in value] for key, value in axes.items()}

    def _make_order(self, seq_list: Tags | None, seq_order: Indices | None) -> Array:
        if seq_list is not None:
            self._tags = PackedStrings(seq_list)
            return np.arange(len(seq_list))
        self._tags = NumberedStrings("seq-", 2**31)
        return np.broadcast_to(0, len(self._tags)) if seq_order is None else np.asarray(seq_order)

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        return {key: np.zeros(shape, self._key_infos[key].dtype) for key, shape in self._shapes.items()}


def _axes_of(key: str, template: Any, info: KeyInfo) -> list[object]:
    """For each axis its size, or else something that is equal for the axes that share their lengths."""
    dims = template.get("dims", template.get("dim_tags")) if isinstance(template, Mapping) else template.dims
    if dims is not None:
        return [dim if dim.dimension is None else dim.dimension for dim in dims if not dim.is_batch_dim()]
    shape = template.get("shape", (None, *info.shape))
    return [(key, axis) if size is None else size for axis, size in enumerate(shape)]
