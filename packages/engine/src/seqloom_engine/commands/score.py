"""Compare hypotheses with references: WER, CER and BLEU.

Both files have lines of a tag, a tab and a text, in any order. Needs rapidfuzz and sacrebleu.

    seqloom score refs.tsv hyps.tsv --worst 10
"""

import argparse
import io
import json
import sys
from pathlib import Path

from seqloom_engine.commands import integer_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("references", type=Path, metavar="REFS", help="as `seqloom references` writes them")
    parser.add_argument("hypotheses", type=Path, metavar="HYPS", help="as a HypothesisWriter writes them")
    parser.add_argument(
        "--tokenize", default="13a", metavar="NAME", help="for BLEU: 13a, none, intl, char or zh (default: 13a)"
    )
    parser.add_argument(
        "--worst", type=integer_from(0), default=5, metavar="N", help="show the N worst sequences (default: 5)"
    )
    parser.add_argument("--characters", action="store_true", help="rank and align those by characters, not words")
    parser.add_argument("--json", action="store_true", help="print only the totals, as JSON")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.results.report import print_score
    from seqloom_engine.results.scoring import score
    from seqloom_engine.results.transcripts import printable

    result = score(arguments.references, arguments.hypotheses, tokenize=arguments.tokenize)
    ends = {"".join(seq.reference.split()[-1:]) for seq in result.sequences}
    if len(ends) == 1 < len(result.sequences) and not any(min(ends) in seq.hypothesis for seq in result.sequences):
        message = f"Warning: Every reference ends in {min(ends)!r}, which no hypothesis has. If that is the end label, "
        print(message + "give the vocabulary its eos_label.", file=sys.stderr)
    if arguments.json:
        totals = {name: getattr(result, name) for name in ("wer", "cer", "bleu", "bleu_signature")}
        counts = {"words": result.words._asdict(), "characters": result.characters._asdict()}
        print(json.dumps({"version": 1, "sequences": len(result.sequences), **totals, **counts}))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack characters of the texts.
    print_score(result, worst=arguments.worst, by_characters=arguments.characters)
    print(printable(f"references {arguments.references}, hypotheses {arguments.hypotheses}"))
