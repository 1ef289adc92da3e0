"""Error rates and BLEU. rapidfuzz aligns, and sacrebleu computes BLEU."""

import heapq
import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from seqloom.errors import ArgumentError, DataError
from seqloom.libraries import require
from seqloom_datasets.files import PathLike
from seqloom_engine.results.transcripts import read_transcripts, some_of

Texts: TypeAlias = PathLike | Mapping[str, str]

TOKENIZERS = ("13a", "none", "intl", "char", "zh")
"""Those of sacrebleu that need no download and no further package."""


class ErrorCounts(NamedTuple):
    """The edits that turn references of ``length`` words or characters into the hypotheses."""

    length: int
    substitutions: int
    deletions: int
    insertions: int

    @property
    def errors(self) -> int:
        """The number of edits."""
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """In percent. Empty references count as one unit."""
        return 100 * self.errors / max(self.length, 1)


@dataclass(frozen=True)
class ScoredSeq:
    """One sequence. Its texts have single spaces between their words."""

    tag: str
    reference: str
    hypothesis: str
    words: ErrorCounts
    characters: ErrorCounts


@dataclass(frozen=True)
class Score:
    """The result of :func:`score`. ``wer``, ``cer`` and ``bleu`` are in percent."""

    words: ErrorCounts
    characters: ErrorCounts
    bleu: float
    bleu_precisions: list[float]
    """Of 1-grams to 4-grams, in percent."""
    brevity_penalty: float
    bleu_signature: str
    """sacreBLEU's settings, to be quoted with the figure."""
    sequences: list[ScoredSeq] = field(repr=False)
    """In the order of the references."""

    @property
    def wer(self) -> float:
        """The word error rate."""
        return self.words.rate

    @property
    def cer(self) -> float:
        """The character error rate."""
        return self.characters.rate

    def worst(self, count: int, *, by_characters: bool = False) -> list[ScoredSeq]:
        """Up to ``count`` wrong sequences: those with the most errors, and among equals the highest rate."""

        def badness(seq: ScoredSeq) -> tuple[int, float]:
            counts = seq.characters if by_characters else seq.words
            return counts.errors, counts.rate

        return heapq.nlargest(count, (seq for seq in self.sequences if seq.words.errors), badness)


def score(references: Texts, hypotheses: Texts, *, tokenize: str = "13a") -> Score:
    """Compare two files of ``tag<TAB>text`` lines, or two dicts, which must have the same tags.

    White space separates words, and counts as one character. ``tokenize`` is for BLEU alone.
    """
    require("Scoring", "rapidfuzz", "sacrebleu")
    from sacrebleu.metrics.bleu import BLEU

    if tokenize not in TOKENIZERS:
        raise ArgumentError(f"tokenize must be one of {', '.join(TOKENIZERS)}, not {tokenize!r}.")
    seqs = [_score_seq(tag, *texts) for tag, texts in _paired(references, hypotheses).items()]
    metric = BLEU(tokenize=tokenize, force=True)  # Or tokenised text gets advice on options that we do not have.
    bleu = metric.corpus_score([seq.hypothesis for seq in seqs], [[seq.reference for seq in seqs]])
    words, characters = _total([seq.words for seq in seqs]), _total([seq.characters for seq in seqs])
    return Score(words, characters, bleu.score, bleu.precisions, bleu.bp, str(metric.get_signature()), seqs)


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str | None, str | None]]:
    """The two side by side, with the fewest edits. None faces an insertion or a deletion."""
    from rapidfuzz.distance import Levenshtein

    pairs: list[tuple[str | None, str | None]] = []
    for block in Levenshtein.opcodes(reference, hypothesis):
        said, heard = reference[block.src_start : block.src_end], hypothesis[block.dest_start : block.dest_end]
        pairs += itertools.zip_longest(said, heard)
    return pairs


def _paired(references: Texts, hypotheses: Texts) -> dict[str, tuple[str, str]]:
    (refs, ref_name), (hyps, hyp_name) = _read(references, "the references"), _read(hypotheses, "the hypotheses")
    if not any(text.strip() for text in refs.values()):
        raise DataError(f"There is no text in {ref_name}. The references come first, each as a tag and its text.")
    problems = []
    if missing := [f"{tag!r:.100}" for tag in refs if tag not in hyps]:
        problems.append(f"Tags in {ref_name} that are missing from {hyp_name}: {some_of(missing)}.")
    if surplus := [f"{tag!r:.100}" for tag in hyps if tag not in refs]:
        problems.append(f"Tags in {hyp_name} that are missing from {ref_name}: {some_of(surplus)}.")
    if problems:
        raise DataError("\n".join(problems))
    return {tag: (text, hyps[tag]) for tag, text in refs.items()}


def _read(texts: Texts, name: str) -> tuple[Mapping[str, str], str]:
    """The texts, and what messages call them."""
    if isinstance(texts, str | os.PathLike):
        texts, name = read_transcripts(texts), str(texts)
    elif not isinstance(texts, Mapping) or not all(isinstance(text, str) for text in texts.values()):
        raise ArgumentError(f"Give {name} as a path, or as a dict from tag to text, not as {texts!r:.100}.")
    if not texts:
        raise DataError(f"There are no sequences in {name}.")
    return texts, name


def _score_seq(tag: str, reference: str, hypothesis: str) -> ScoredSeq:
    words = reference.split(), hypothesis.split()
    reference, hypothesis = map(" ".join, words)
    return ScoredSeq(tag, reference, hypothesis, _count(*words), _count(reference, hypothesis))


def _count(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    from rapidfuzz.distance import Levenshtein

    edits = Counter(edit.tag for edit in Levenshtein.editops(reference, hypothesis))
    return ErrorCounts(len(reference), edits["replace"], edits["delete"], edits["insert"])


def _total(counts: Sequence[ErrorCounts]) -> ErrorCounts:
    return ErrorCounts(*map(sum, zip(*counts, strict=True)))
