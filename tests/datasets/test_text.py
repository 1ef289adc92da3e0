import gzip

import pytest

from seqloom.errors import ConfigError, DataError
from seqloom_datasets import init_dataset, strings
from seqloom_datasets.sources import lines
from tests.datasets.helpers import column, read, write
from tests.saving import as_saved

VOCAB = {"labels": ["a", "b", "c"], "unknown_label": None}


def lm(path, **options):
    return {"class": "LmDataset", "corpus_file": path, "orth_vocab": VOCAB, **options}


def text_dict(path, **options):
    return {"class": "TextDictDataset", "filename": path, "vocab": VOCAB, **options}


def test_a_corpus_as_people_save_it(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 3)
    expected = [{"tag": "line-1", "data": [2]}, {"tag": "line-0", "data": [0, 1]}, {"tag": "line-2", "data": [1, 0]}]
    for content in as_saved("\na b\n \t\n\nc\nb a\n"):
        assert read(lm(write(tmp_path / "text.txt", content), seq_ordering="sorted")) == expected
        assert read(lm(write(tmp_path / "text.gz", gzip.compress(content.encode())), seq_ordering="sorted")) == expected


def test_what_counts_as_a_line(tmp_path):
    path = write(tmp_path / "text.txt", "a\u2028b\x0bc\r\n\r\nc\r\n")
    assert column(lm(path)) == [[0, 1, 2], [2]]
    assert column(lm(path, skip_empty_lines=False)) == [[0, 1, 2], [], [2]]
    bliss = "<corpus><recording><segment><orth> a\n b </orth></segment>"
    bliss += "<segment><orth>c</orth></segment></recording></corpus>"
    assert column(lm(write(tmp_path / "corpus.xml", bliss))) == [[0, 1], [2]]


def test_cleaners_and_invalid_lines(tmp_path):
    path = write(tmp_path / "text.txt", "Á  B\nz\nC\n")
    assert column(lm(path, orth_post_process="convert_to_ascii, lowercase", error_on_invalid_seq=False)) == [
        [0, 1],
        [2],
    ]


def test_the_older_symbol_options(tmp_path):
    symbols = write(tmp_path / "symbols.txt", "[END] 0\n[NOISE] 1\na 2\nb 3\n| 4\n")
    spec = lm(write(tmp_path / "text.txt", "a  [NOISE] (z)\n"), orth_vocab=None, orth_symbols_map_file=symbols)
    spec["orth_replace_map_file"] = write(tmp_path / "map.json", '{"z": "b"}')
    assert column(spec | {"word_end_symbol": "|"}) == [[2, 4, 1, 4, 3, 4, 0]]
    assert column(spec | {"word_based": True, "seq_end_symbol": None}) == [[2, 1, 3]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text.txt", "a\n\nb z\n", r"text\.txt, line 3 \(sequence 'line-1'\): 'z' is not in"),
        ("text.txt", "a\nnée\n".encode("latin-1"), r"text\.txt, line 2: this is not UTF-8"),
        ("text.txt", "", r"text\.txt\) is empty"),
        ("text.txt", "\ufeff\r\n \n", r"text\.txt\) is empty"),
        ("text.gz", gzip.compress(b"a b c\n" * 99, mtime=0)[:-9], r"text\.gz cannot be read"),
        ("text.txt", "a\rb\r", r"text\.txt ends its lines with CR alone"),
        ("text.xml", "<corpus>a & b</corpus>", r"text\.xml is not well-formed.*a bare &"),
        ("text.xml", "<corpus>", r"text\.xml is not well-formed"),
    ],
)
def test_bad_corpora_are_named(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(lm(write(tmp_path / name, content)), num_workers=1)


def test_bad_options_of_a_corpus(tmp_path):
    path = write(tmp_path / "text.txt", "a\nb\n")
    with pytest.raises(DataError, match=r"tags\.txt has 1 tags, but .* 2 sequences"):
        init_dataset(lm(path, seq_list_file=write(tmp_path / "tags.txt", "x\n")))
    with pytest.raises(ConfigError, match="'int8' cannot hold"):
        init_dataset(lm(path, orth_vocab={"class": "Utf8ByteTargets"}, dtype="int8"))


def test_a_tag_has_one_text_and_one_length(tmp_path):
    with pytest.raises(DataError, match=r"texts\.py has the tag 'x' twice"):
        init_dataset(text_dict(write(tmp_path / "texts.py", "{'x': [], 'y': [], 'x': []}")))
    lengths = write(tmp_path / "lengths", "{'line-0': 1, 'line-0': 2}")
    with pytest.raises(DataError, match="lengths gives the tag 'line-0' two different lengths"):
        read(lm(write(tmp_path / "text.txt", "a"), seq_ordering="sorted", seq_order_seq_lens_file=lengths))


def test_text_dicts(tmp_path):
    for content in as_saved("{\n'x': [(nan, 'a'), (-1, 'b c')],\n'y': [],\n}\n"):
        path = write(tmp_path / "best.py", content)
        assert (column(text_dict(path)), column(text_dict(path), "data_flat")) == ([[1, 2], []], [[0, 1, 2], []])
    for content, message in [
        ("{\n'x': 'a'}", "line 2: with item_format='list_with_scores'"),
        ("{'x': [], 'x': []}", "the tag 'x' twice"),
        ("{'x': [(0, 'z')]}", "sequence 'x': 'z' is not in"),
        ("{'x': __import__('os').getcwd()}", "not run as code"),
        ("{}", "is empty"),
    ]:
        with pytest.raises(DataError, match=f"best.py.*{message}"):
            read(text_dict(write(tmp_path / "best.py", content)))


def test_finding_tags_survives_equal_hashes(monkeypatch):
    monkeypatch.setattr(strings, "hash", len, raising=False)
    assert strings.PackedStrings(["b", "é", "cc", "b"]).find(["é", "z", "b", "cc", "long"]).tolist() == [
        1,
        -1,
        0,
        2,
        -1,
    ]
    assert strings.NumberedStrings("s", 11).find(["s10", "s11", "s01", "t1", "s"]).tolist() == [10, -1, -1, -1, -1]


def test_a_stray_carriage_return_does_not_shift_the_tags(tmp_path):
    path = write(tmp_path / "text.txt", "a\rb\r\nc\n")
    assert read(lm(path, seq_ordering="sorted")) == [{"tag": "line-1", "data": [2]}, {"tag": "line-0", "data": [0, 1]}]


def test_bytes_are_shown_as_their_text(tmp_path):
    dataset = init_dataset(lm(write(tmp_path / "text.txt", "grüße"), orth_vocab={"class": "Utf8ByteTargets"}))
    assert dataset.serialize_data("data", dataset.get_data(0, "data")) == "grüße"
