"""What the datasets of recordings share."""

from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from seqloom_datasets.arrays import Array
from seqloom_datasets.audio.decoding import WHOLE_FILE, read_audio
from seqloom_datasets.audio.features import ExtractAudioFeatures
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.keys import TEXT, KeyInfo
from seqloom_datasets.files import PathLike
from seqloom_datasets.options import construct
from seqloom_datasets.strings import PackedStrings
from seqloom_datasets.vocab.base import Vocabulary, as_vocab
from seqloom_datasets.vocab.cleaners import Cleaners, get_cleaner


class AudioDataset(CorpusDataset):
    """Has the features as ``data``, the text as ``raw`` and its ids as ``classes``."""

    _tags: PackedStrings

    def __init__(
        self,
        audio: Mapping[str, Any] | None,
        targets: Vocabulary | Mapping[str, Any] | None,
        targets_post_process: Cleaners,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self.feature_extractor = None if audio is None else construct(ExtractAudioFeatures, audio, "audio")
        self.targets = None if targets is None else as_vocab(targets)
        self._clean = get_cleaner(targets_post_process)
        self._texts = PackedStrings()
        infos = {}
        if self.feature_extractor:
            dim = self.feature_extractor.get_feature_dimension()
            infos["data"] = KeyInfo("float32", dim, (dim,))
        if self.targets:
            infos["classes"] = KeyInfo.of_vocab(self.targets)
        self._set_keys(infos | {"raw": TEXT})

    def _open_audio(self, index: int) -> IO[bytes] | PathLike:
        raise NotImplementedError

    def _span(self, index: int) -> tuple[float, float]:
        """Where the sequence starts and ends in its file, in seconds."""
        return WHOLE_FILE

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        arrays, text = {}, self._texts[index]
        if extractor := self.feature_extractor:
            if extractor._is_random:
                extractor.random_state.seed(self.seed_for_seq(index))
            samples, rate = read_audio(self._open_audio(index), self._span(index))
            arrays["data"] = extractor.get_audio_features(samples, rate, self._tags[index])
        if self.targets:
            arrays["classes"] = self._encode(self.targets, self._clean(text), index)
        return arrays | {"raw": np.array(text)}
