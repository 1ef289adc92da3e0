"""What the two Multi30k recipes share: the text, and its subwords."""

import gzip
import io
from pathlib import Path

import sentencepiece

import seqloom as sl
from seqloom_datasets import LmDataset, SentencePieces

SOURCE = "git clone https://github.com/multi30k/dataset multi30k"
START, END = 1, 2  # SentencePiece's own ids.

subword_dim = sl.Dim(4000, name="subword")


def text_file(data_folder, part, language):
    """The lower-cased, tokenised text of a part, anywhere below ``data_folder``. It may be gzipped."""
    name = f"{part}.lc.norm.tok.{language}"
    for file in sorted(Path(data_folder).rglob(f"{name}*")):
        if file.name in (name, f"{name}.gz"):
            return file
    raise FileNotFoundError(f"{data_folder} has no {name}. Run `{SOURCE}`, and name it with ++data_folder.")


def subwords(data_folder, work_folder):
    """One vocabulary for both languages. It is learnt from the training text at first use, and kept with the run."""
    file = Path(work_folder, "subwords.model")
    if not file.exists():
        lines, learnt = [], io.BytesIO()
        for text in (text_file(data_folder, "train", language) for language in ("en", "de")):
            with (gzip.open if text.suffix == ".gz" else open)(text, "rt", encoding="utf-8-sig") as stream:
                lines += map(str.strip, stream)
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=learnt,
            model_type="bpe",
            vocab_size=subword_dim.dimension,
            character_coverage=1.0,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(learnt.getvalue())
    return SentencePieces(model_file=file, add_eos=True)


def sentences(data_folder, part, language, work_folder, **options):
    """The sentences of a part as subwords, each with the end label."""
    vocab = subwords(data_folder, work_folder)
    return LmDataset(text_file(data_folder, part, language), orth_vocab=vocab, dtype="int32", **options)


def mark_cross_entropy(decoder, labels, *, spatial_dim, encoder=None):
    """Have the decoder predict each label from those before it."""
    history = sl.shift_right(labels, axis=spatial_dim, pad_value=START)
    logits, _ = decoder(history, spatial_dim=spatial_dim, state=None, encoder=encoder)
    loss = sl.cross_entropy(estimated=logits, estimated_type="logits", target=labels, axis=subword_dim)
    loss.mark_as_loss("ce", use_normalized_loss=True)
