"""``seqloom score``."""

import functools
import io
import json
import math
import random

import pytest

from seqloom.errors import ArgumentError, DataError
from seqloom_engine import score
from seqloom_engine.cli import main
from seqloom_engine.results.transcripts import MAX_LINE_LENGTH, read_transcripts


@functools.cache
def distance(a, b):
    if not (a and b):
        return len(a) + len(b)
    return min(distance(a[1:], b[1:]) + (a[0] != b[0]), distance(a[1:], b) + 1, distance(a, b[1:]) + 1)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    def run(references, hypotheses, *options, width=80):
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.chdir(tmp_path)
        for name, text in (("refs", references), ("hyps", hypotheses)):
            (tmp_path / name).write_text(text, "utf8")
        status, (out, err) = main(["score", "refs", "hyps", *options]), capsys.readouterr()
        assert status == bool(err)
        return (err or out).splitlines()

    return run


def test_error_rates_are_edit_distances_over_the_references_length():
    rng = random.Random(0)
    refs, hyps = ({str(i): rng.choices(["a", "ab", "ba"], k=rng.randrange(6)) for i in range(50)} for _ in range(2))
    result = score(*({tag: "  ".join(words) for tag, words in texts.items()} for texts in (refs, hyps)))
    for rate, counts, units in ((result.wer, result.words, tuple), (result.cer, result.characters, " ".join)):
        lengths = [sum(len(units(words)) for words in texts.values()) for texts in (refs, hyps)]
        assert rate == pytest.approx(100 * sum(distance(units(refs[t]), units(hyps[t])) for t in refs) / lengths[0])
        assert counts.deletions - counts.insertions == lengths[0] - lengths[1]


def test_bleu_and_its_tokenizer():
    texts = {"x": "a b c d e f."}, {"x": "a b c d e."}
    assert score(*texts, tokenize="none").bleu == pytest.approx(100 * math.exp(1 - 6 / 5) * (1 / 5) ** 0.25)
    assert score(*texts).bleu == pytest.approx(100 * math.exp(1 - 7 / 6) * (4 / 5 * 3 / 4 * 2 / 3) ** 0.25)
    with pytest.raises(ArgumentError, match="13a, none"):
        score(*texts, tokenize="flores101")


def test_the_report(run):
    lines = run("a\tthe cat sat on it\nb\tyes\nc\tgone\n", "c\nb\tyes\na\tcat sits on it now\n")
    assert [line.rstrip() for line in lines[:14]] == [
        "a  3 errors, 5 words",
        "  ref  the cat sat  on it ***",
        "  hyp  *** cat sits on it now",
        "       D       S          I",
        "",
        "c  1 error, 1 word",
        "  ref  gone",
        "  hyp  ****",
        "       D",
        "",
        "          %  errors  of  substituted  deleted  inserted",
        "WER   57.14       4   7            1        2         1",
        "CER   58.33      14  24            1        8         5",
        "SER   66.67       2   3",
    ]
    assert lines[-1] == "references refs, hypotheses hyps"


def test_an_output_that_lacks_some_characters(run, monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    run("a\té 語\n", "a\té\n")
    assert rb"\u8a9e" in output.buffer.getvalue()


def test_json_version_1(run):
    totals = json.loads(run("a\tx y\n", "a\tx\n", "--json")[0])
    assert totals.pop("bleu_signature").startswith("nrefs:1")
    words, characters = ({"length": n + 1, "substitutions": 0, "deletions": n, "insertions": 0} for n in (1, 2))
    rates = {"wer": 50, "cer": 200 / 3, "bleu": 0}
    assert totals == {"version": 1, "sequences": 1, **rates, "words": words, "characters": characters}


def test_wide_and_combining_characters_line_up_and_wrap(run):
    references, hypotheses = "a\t日本語 cafe\u0301 x last\n", "a\tabc café x lost\n"
    assert run(references, hypotheses, width=22)[1:7] == [
        "  ref  日本語 cafe\u0301 x",
        "  hyp  abc    café x",
        "       S      S",
        "  ref  last",
        "  hyp  lost",
        "       S",
    ]
    lines = run("a\t日本 e\u0301\n", "a\t日xxe\n", "--characters")
    assert lines[1:4] == ["  ref  日本␣e◌\u0301", "  hyp  日x xe*", "         S S D"]


def test_markup_and_escapes_stay_text(run):
    lines = run("[red]t\x1b[2J\t[/b] :smile: \x1b[31m\u202e\n", "[red]t\x1b[2J\t[/b] :smile:\n")
    assert lines[0].startswith(r"[red]t\x1b[2J  ")
    assert lines[1] == r"  ref  [/b] :smile: \x1b[31m\u202e"


def test_files_as_editors_save_them(tmp_path):
    (path := tmp_path / "file").write_bytes("\ufeffa b\t x  y \t\r\n\r\n \t\r\nc\r\nd\té\u2028f".encode())
    assert read_transcripts(path) == {"a b": "x  y", "c": "", "d": "é\u2028f"}
    path.write_text("a\tb", "utf-16")
    with pytest.raises(DataError, match="not UTF-8"):
        read_transcripts(path)


@pytest.mark.parametrize(
    ("references", "hypotheses", "message"),
    [
        ("a\tx\nb\tx\n", "a\tx\n", "Tags in refs that are missing from hyps: 'b'."),
        ("a\tx\n", "a\tx\nb\tx\nc\n", "Tags in hyps that are missing from refs: 'b', 'c'."),
        ("a\tx\n", "a\tx\n\na\ty\n", "hyps has tags more than once: 'a' (lines 1, 3)."),
        ("".join(f"{i}\tx\n" for i in range(25)), "0\tx\n", "'9', '10' and 14 more."),
        ("a\tx\nb  y\n", "a\tx\nb  y\n", "refs, line 2: there is no tab in 'b  y'."),
        ("a\tx\n", "a\t1\t-0.5\tx\n", "hyps, line 1: there are further columns, as in an n-best list."),
        ("a\t\n", "a\tx\n", "There is no text in refs. The references come first"),
        ("a\tx\n", "\ufeff\r\n", "There are no sequences in hyps."),
        ("a\tx\n\ty\n", "a\tx\n", "refs, line 2: there is no tag"),
        pytest.param("a\t" + "x" * MAX_LINE_LENGTH, "a\tx\n", "line 1: a line may have up to", id="long"),
    ],
)
def test_files_that_do_not_match_are_refused(run, references, hypotheses, message):
    assert message in run(references, hypotheses)[0]


def test_all_hypotheses_may_be_empty():
    result = score({"a": "x y"}, {"a": ""})
    assert (result.wer, result.cer, result.bleu) == (100, 100, 0)
