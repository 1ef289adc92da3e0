"""The dataset of a table that lists audio files and their texts."""

import contextlib
import functools
import math
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from seqloom.errors import DataError
from seqloom.libraries import require
from seqloom_datasets.arrays import Array
from seqloom_datasets.audio.dataset import AudioDataset
from seqloom_datasets.audio.decoding import WHOLE_FILE
from seqloom_datasets.audio.tables import column_name, read_rows
from seqloom_datasets.files import PathLike, as_paths, reading
from seqloom_datasets.progress import progress
from seqloom_datasets.strings import PackedStrings
from seqloom_datasets.vocab import Vocabulary
from seqloom_datasets.vocab.cleaners import Cleaners

_USUAL_NAMES = {
    "audio": ("audio", "audio_filepath", "audio_path", "path", "file", "file_name", "wav"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "tag": ("id", "tag", "seq_name"),
    "duration": ("duration",),
    "offset": ("offset",),
}


class ManifestDataset(AudioDataset):
    """A JSON Lines, CSV or TSV file with a row for each recording. Sequences sort by their duration.

    The columns have their usual names, or those given as options. The text is needed only with ``targets``. Without a
    tag column, the audio path is the tag; without durations, sorting reads them from the audio files. Relative paths
    start at ``audio_root``, which by default is the manifest's folder. A row with an ``offset`` is the ``duration``
    seconds of its file from there on.
    """

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        *,
        audio: Mapping[str, Any] | None = MappingProxyType({"features": "raw"}),
        targets: Vocabulary | Mapping[str, Any] | None = None,
        targets_post_process: Cleaners = None,
        audio_root: PathLike | None = None,
        audio_column: str | None = None,
        text_column: str | None = None,
        tag_column: str | None = None,
        duration_column: str | None = None,
        **kwargs: Any,
    ):
        super().__init__(audio, targets, targets_post_process, **kwargs)
        self._sources = as_paths(path)
        self._roots = [Path(audio_root or Path(source).parent).absolute() for source in self._sources]
        self._given = {"audio": audio_column, "text": text_column, "tag": tag_column, "duration": duration_column}
        self._files, self._durations, self._offsets = PackedStrings(), array("d"), array("d")
        self._source_of, self._lines = array("i"), array("i")
        for number in range(len(self._sources)):
            self._add(number)

    def _add(self, number: int) -> None:
        path = self._sources[number]
        names = _USUAL_NAMES | {role: (column_name(name),) for role, name in self._given.items() if name}
        columns: dict[str, str | None] = {}
        for line, row in read_rows(path, names["audio"]):
            columns = {role: columns.get(role) or next(filter(row.__contains__, names[role]), None) for role in names}
            cells = {role: row.get(column or "") for role, column in columns.items()}
            if role := self._missing_role(cells, has_text_column=bool(columns["text"])):
                raise DataError(
                    f"{path}, line {line}: found no {role} in {row!r:.200}. "
                    f"It is looked for under {', '.join(names[role])}; {role}_column sets another name."
                    + (" For recordings without texts, set targets to None." if role == "text" and self.targets else "")
                )
            try:
                self._append(cells, f"{path}, line {line}")
            except UnicodeEncodeError as error:  # JSON can spell half of a surrogate pair.
                raise DataError(f"{path}, line {line}: {error.object!r:.200} is not valid Unicode.") from None
            self._source_of.append(number)
            self._lines.append(line)

    def _missing_role(self, cells: Mapping[str, Any], has_text_column: bool) -> str | None:
        """The first cell that a row must have, but lacks."""
        needed = {"audio": True, "text": self.targets or has_text_column}
        for role, cell in cells.items():
            kinds = str if role in needed else str | int | float
            if (needed.get(role) or self._given.get(role)) and not isinstance(cell, kinds):
                return role
        return None

    def _append(self, cells: Mapping[str, Any], place: str) -> None:
        if not cells["audio"]:
            raise DataError(f"{place}: the audio path is empty.")
        self._durations.append(_seconds(cells, "duration", place))
        self._offsets.append(offset := _seconds(cells, "offset", place))
        self._files.append(cells["audio"])
        self._texts.append(cells["text"] or "")
        default_tag = f"{cells['audio']}@{offset}" if offset > 0 else cells["audio"]
        self._tags.append(default_tag if cells["tag"] in (None, "") else str(cells["tag"]))

    def _open_audio(self, index: int) -> Path:
        path = self._roots[self._source_of[index]] / self._files[index]
        with reading(path):
            if not path.is_file():
                raise DataError(
                    f"the audio file {path} does not exist. Relative paths start at the manifest's folder, or else at "
                    "audio_root if that is set."
                )
        return path

    def _span(self, index: int) -> tuple[float, float]:
        offset, duration = self._offsets[index], self._durations[index]
        return WHOLE_FILE if math.isnan(offset) else (offset, math.inf if math.isnan(duration) else offset + duration)

    def sort_lengths(self) -> Array:
        return self._centiseconds

    def supports_seq_order_sorting(self) -> bool:
        return True

    @functools.cached_property
    def _centiseconds(self) -> Array:
        durations = np.array(self._durations)
        missing = np.flatnonzero(np.isnan(durations)).tolist()
        for index in progress(missing, "Reading durations", len(missing)) if missing else ():
            soundfile = require("Reading audio", "soundfile")
            try:
                durations[index] = soundfile.info(self._open_audio(index)).duration - self._span(index)[0]
            except (DataError, soundfile.LibsndfileError) as error:
                raise DataError(f"{self._locate(index)}: {error}") from None
        return np.asarray(durations * 100, np.int64)

    def _locate(self, index: int) -> str:
        return f"{self._sources[self._source_of[index]]}, line {self._lines[index]} ({self._files[index]})"


def _seconds(cells: Mapping[str, Any], role: str, place: str) -> float:
    """NaN stands for a cell that is empty or missing."""
    if (cell := cells[role]) in (None, ""):
        return math.nan
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if 0 <= (seconds := float(cell)) < 2**32:
            return seconds
    raise DataError(f"{place}: the {role} must be in seconds, written like 1.5, not {cell!r:.80}.")
