"""A score for the terminal. Users' text only ever enters as ``Text``, which rich does not read as markup."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqloom_engine.results.scoring import Score, ScoredSeq, align
from seqloom_engine.results.transcripts import printable

_STYLES = {"": "", "S": "yellow", "D": "red", "I": "green"}
_ROW_NAMES = ("  ref  ", "  hyp  ", "       ")
_SPACE, _CARRIER = "\N{OPEN BOX}", "\N{DOTTED CIRCLE}"


class _Column(NamedTuple):
    reference: str
    hypothesis: str
    edit: str


def print_score(score: Score, *, worst: int, by_characters: bool) -> None:
    """The totals, after the ``worst`` sequences so that they stay on the screen."""
    console = Console(highlight=False)
    for seq in score.worst(worst, by_characters=by_characters):
        for line in _aligned(seq, by_characters, console.width):
            console.print(line, soft_wrap=True)
        console.print()
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(style="bold")
    for name in ("%", "errors", "of", "substituted", "deleted", "inserted"):
        table.add_column(name, justify="right", style="bold" if name == "%" else "", overflow="fold")
    for name, counts in (("WER", score.words), ("CER", score.characters)):
        table.add_row(name, f"{counts.rate:.2f}", *(f"{n:,}" for n in (counts.errors, *counts)))
    wrong, count = sum(seq.words.errors > 0 for seq in score.sequences), len(score.sequences)
    table.add_row("SER", f"{100 * wrong / count:.2f}", f"{wrong:,}", f"{count:,}")
    table.add_row("BLEU", f"{score.bleu:.2f}")
    console.print(table)
    precisions = "/".join(f"{precision:.1f}" for precision in score.bleu_precisions)
    details = f"n-gram precisions {precisions}, brevity penalty {score.brevity_penalty:.3f}\n{score.bleu_signature}"
    console.print(Text(details, "dim"), soft_wrap=True)


def _aligned(seq: ScoredSeq, by_characters: bool, width: int) -> Iterator[Text]:
    """A heading, and then reference, hypothesis and edits in columns, in blocks that fit the width."""
    counts, unit = (seq.characters, "character") if by_characters else (seq.words, "word")
    summary = f"  {_counted(counts.errors, 'error')}, {_counted(counts.length, unit)}"
    yield Text.assemble((printable(seq.tag), "bold"), (summary, "dim"))
    gap = "" if by_characters else " "
    units = [text if by_characters else text.split() for text in (seq.reference, seq.hypothesis)]
    blocks: list[list[_Column]] = []
    used = width
    for column in (_column(*pair) for pair in align(*units)):
        if used + (needed := cell_len(column.edit)) > width:
            blocks.append([])
            used = len(_ROW_NAMES[0])
        blocks[-1].append(column)
        used += needed + len(gap)
    for block in blocks:
        for row, name in enumerate(_ROW_NAMES):
            cells = Text(gap).join(Text(column[row], _STYLES[column.edit.strip()]) for column in block)
            line = Text.assemble((name, "dim"), cells)
            line.rstrip()
            yield line


def _column(reference: str | None, hypothesis: str | None) -> _Column:
    """Three cells of one width."""
    edit = "I" if reference is None else "D" if hypothesis is None else "S" * (reference != hypothesis)
    shown = [unit and _visible(unit.replace(" ", _SPACE) if edit else unit) for unit in (reference, hypothesis)]
    width = max(cell_len(unit or "") for unit in shown)
    return _Column(*("*" * width if cell is None else cell + " " * (width - cell_len(cell)) for cell in (*shown, edit)))


def _visible(unit: str) -> str:
    """A combining mark at the start would otherwise settle on the column before."""
    text = printable(unit)
    return text if cell_len(text[0]) else _CARRIER + text


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
