"""The dataset of zip files that hold recordings and an index."""

import contextlib
import io
import zipfile
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.audio.archive import ZipMembers
from seqloom_datasets.audio.dataset import AudioDataset
from seqloom_datasets.base.dataset import NUM_SEEDS
from seqloom_datasets.base.epoch_filter import EpochWiseFilter
from seqloom_datasets.base.keys import KeyInfo
from seqloom_datasets.file_cache import local_copy
from seqloom_datasets.files import PathLike, as_paths, open_binary, read_text, read_whole, reading
from seqloom_datasets.literals import parse_list
from seqloom_datasets.options import check_count
from seqloom_datasets.strings import PackedStrings
from seqloom_datasets.tag_files import read_tags
from seqloom_datasets.vocab import Vocabulary
from seqloom_datasets.vocab.cleaners import Cleaners


class OggZipDataset(AudioDataset):
    """``NAME.zip`` holds the index ``NAME.txt`` and the audio under ``NAME/``. Sequences sort by their duration.

    Besides ``data``, ``classes`` and ``raw``, the key ``orth`` has the text's bytes. ``path`` may list several zips,
    unpacked folders, and files ``NAME.txt.gz`` that replace an index. ``segment_file`` lists the tags to keep, and
    ``fixed_random_subset`` is a count or a fraction.
    """

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        *,
        content_name: str | None = None,
        resolve_symlink_for_name: bool = False,
        audio: Mapping[str, Any] | None,
        targets: Vocabulary | Mapping[str, Any] | None,
        targets_post_process: Cleaners = None,
        use_cache_manager: bool = False,
        segment_file: PathLike | None = None,
        zip_audio_files_have_name_as_prefix: bool = True,
        fixed_random_subset: float | None = None,
        fixed_random_subset_seed: int | None = 42,
        epoch_wise_filter: Any = None,
        **kwargs: Any,
    ):
        super().__init__(audio, targets, targets_post_process, **kwargs)
        self._set_keys(self._key_infos | {"orth": KeyInfo("uint8", 256, sparse=True)})
        self.epoch_wise_filter = EpochWiseFilter(epoch_wise_filter)
        self._archives: list[_Archive] = []
        self._archive_of, self._member_of, self._lengths = array("i"), array("i"), array("i")
        paths = as_paths(path)
        indices = {Path(each).name.removesuffix(".txt.gz"): each for each in paths if each.endswith(".txt.gz")}
        self._sources = [each for each in paths if each not in indices.values()]
        wanted = set(read_tags(segment_file)) if segment_file else None
        named = (Path(source).resolve() if resolve_symlink_for_name else Path(source) for source in self._sources)
        names = [content_name or each.name.removesuffix(".zip") for each in named]
        if unused := [index for name, index in indices.items() if name not in names]:
            expected = f" It must be called {' or '.join(f'{name}.txt.gz' for name in names[:3])}." if names else ""
            raise ConfigError(f"The index {unused[0]} belongs to none of the zips in path.{expected}")
        for source, name in zip(self._sources, names, strict=True):
            local = local_copy(source) if use_cache_manager and not Path(source).is_dir() else source
            self._add(_Archive(local, name, zip_audio_files_have_name_as_prefix), indices.get(name), wanted)
        if wanted is not None and not self._tags:
            raise DataError(f"The segment_file {segment_file} names no sequence of {self}.")
        if fixed_random_subset:
            if fixed_random_subset_seed is not None:
                check_count(self, "fixed_random_subset_seed", fixed_random_subset_seed, least=0, below=NUM_SEEDS)
            self._keep_subset(fixed_random_subset, fixed_random_subset_seed)

    def _add(self, archive: "_Archive", index_file: str | None, wanted: Collection[str] | None) -> None:
        for tag, entry, member in archive.scan(index_file, wanted, with_audio=self.feature_extractor is not None):
            self._tags.append(tag)
            self._texts.append(entry["text"])
            self._lengths.append(int(entry["duration"] * 100))
            self._archive_of.append(len(self._archives))
            self._member_of.append(member)
        self._archives.append(archive)

    def _keep_subset(self, size: float, seed: int | None) -> None:
        if size < 0:
            raise ConfigError(f"fixed_random_subset must be a count or a fraction, not {size}.")
        count = int(size * len(self._tags) if isinstance(size, float) and size <= 1 else size)
        kept = np.random.RandomState(seed).permutation(len(self._tags))[:count].tolist()
        self._tags, self._texts = (PackedStrings(each[index] for index in kept) for each in (self._tags, self._texts))
        for values in (self._archive_of, self._member_of, self._lengths):
            values[:] = array("i", [values[index] for index in kept])

    def _open_audio(self, index: int) -> IO[bytes]:
        return io.BytesIO(self._archives[self._archive_of[index]].read(self._member_of[index]))

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        return super().read_corpus_seq(index) | {"orth": np.frombuffer(self._texts[index].encode(), np.uint8).copy()}

    def sort_lengths(self) -> Array:
        return np.asarray(self._lengths)

    def _own_order(self) -> Array:
        return self.epoch_wise_filter._apply(self.epoch, super()._own_order(), self.sort_lengths())

    def _locate(self, index: int) -> str:
        return f"{self._archives[self._archive_of[index]].path}, sequence {self._tags[index]!r}"


class _Archive:
    """One zip file, or the folder that it was unpacked to."""

    def __init__(self, path: str, name: str, has_prefix: bool):
        self.path, self.name, self._prefix = path, name, f"{name}/" * has_prefix
        self._folder = Path(path).absolute() if Path(path).is_dir() else None
        self._members, self._files = ZipMembers(path), PackedStrings()

    def scan(
        self, index_file: str | None, wanted: Collection[str] | None, with_audio: bool
    ) -> Iterator[tuple[str, dict[str, Any], int]]:
        """The tag, the entry and the number for :meth:`read` of each sequence that is wanted."""
        with reading(self.path), contextlib.nullcontext() if self._folder else zipfile.ZipFile(self.path) as zipped:
            source, text = self._read_index(zipped, index_file)
            count = 0
            for line, entry in parse_list(text, source):
                tag = _check_entry(entry, with_audio, f"{source}, line {line}")
                if wanted is not None and tag not in wanted:
                    continue
                if with_audio:
                    self._add_audio(zipped, entry["file"], f"{source}, line {line}")
                yield tag, entry, count
                count += 1

    def _add_audio(self, zipped: zipfile.ZipFile | None, name: str, place: str) -> None:
        if zipped is None:
            self._files.append(name)
        elif member := zipped.NameToInfo.get(self._prefix + name):
            self._members.append(member)
        else:
            raise DataError(f"{place}: the zip has no file {self._prefix + name!r}.")

    def read(self, number: int) -> bytes:
        if self._folder is None:
            return self._members.read(number)
        with open_binary(self._folder / self._files[number]) as file:
            return file.read()

    def _read_index(self, zipped: zipfile.ZipFile | None, index_file: str | None) -> tuple[str, str]:
        """Its name for messages, and its text."""
        name = f"{self.name}.txt"
        if index_file or zipped is None:
            path = index_file or str(Path(self.path).with_name(name))
            return path, read_text(path)
        if name not in zipped.NameToInfo:
            found = [each.removesuffix(".txt") for each in zipped.namelist() if each.endswith(".txt")]
            hint = f" If the zip was renamed, set content_name={found[0]!r}." if found else ""
            raise DataError(f"{self.path} has no index {name!r}.{hint}")
        source = f"{name} in {self.path}"
        return source, read_whole(zipped.open(name), source)


def _check_entry(entry: Any, with_audio: bool, place: str) -> str:
    """Returns the entry's tag."""
    if not isinstance(entry, dict):
        raise DataError(f"{place}: expected a dict with 'file', 'text' and 'duration', got {entry!r:.80}.")
    tag = entry.get("seq_name") or entry.get("file")
    for field in ("text", "file") if with_audio or not isinstance(tag, str) else ("text",):
        if not isinstance(entry.get(field), str):
            raise DataError(f"{place}: the entry needs a string as {field!r}, but has {entry.get(field)!r}.")
    if not isinstance(duration := entry.get("duration"), int | float) or not 0 <= duration < 2**31 / 100:
        raise DataError(f"{place}: the entry needs its 'duration' in seconds, but has {duration!r}.")
    return str(tag)
