"""The ways in which people save a text file, and the checks that every reader of one must pass."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from seqloom.errors import SeqloomError

FOLDER = "données 語"


def as_saved(text):
    """The same text, as different editors and systems store it."""
    return {
        "clean": text,
        "bom": "\ufeff" + text,
        "crlf": text.replace("\n", "\r\n"),
        "no final newline": text.rstrip("\n"),
        "blank lines at the end": text + "\n\n",
        "all": "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
    }.values()


@dataclass
class Reader:
    """``read(path)`` gives ``expected`` for a file of this name and text. The text fits Latin-1, but not ASCII."""

    name: str
    text: str
    read: Callable[[Path], Any]
    expected: Any
    skips_blank_lines: bool = True

    def given(self, content, folder):
        path = Path(folder, FOLDER, self.name)
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        return self.read(path)

    def check_saved(self, folder):
        spaced = ["\n \t\n" + self.text.replace("\n", "\n\n \n")] if self.skips_blank_lines else []
        for text in [self.text, *spaced]:
            for content in as_saved(text):
                assert self.given(content.encode(), folder) == self.expected, content

    def check_encodings(self, folder):
        """Python's parsers of JSON and XML take UTF-16 as it is. Nothing may be read wrongly."""
        for encoding in ("latin-1", "utf-16"):
            try:
                assert self.given(self.text.encode(encoding), folder) == self.expected, encoding
            except SeqloomError as error:
                assert re.search(f"{re.escape(self.name)}.*(UTF|utf)-8", str(error)), error


def for_each(readers):
    return pytest.mark.parametrize("reader", readers.values(), ids=readers)


def checks_of(module, readers):
    """The tests of ``readers``, as a class. ``module`` names the test module that has them as its ``READERS``."""

    class Checks:
        @for_each(readers)
        def test_a_file_reads_like_the_clean_one(self, reader, tmp_path):
            reader.check_saved(tmp_path)

        @for_each(readers)
        def test_another_encoding_is_named(self, reader, tmp_path):
            reader.check_encodings(tmp_path)

        def test_the_locale_plays_no_part(self, tmp_path):
            _check_in_the_c_locale(module, tmp_path)

    return Checks


def _check_in_the_c_locale(module, folder):
    """Run the ``READERS`` of a test module in a process that fails if any file is opened in the locale's encoding."""
    script = f"from {module} import READERS\nfor reader in READERS.values(): reader.check_saved({str(folder)!a})"
    command = [sys.executable, "-X", "warn_default_encoding", "-W", "error::EncodingWarning", "-c", script]
    subprocess.run(command, cwd=Path(__file__).parents[1], env=os.environ | {"LC_ALL": "C"}, check=True)
