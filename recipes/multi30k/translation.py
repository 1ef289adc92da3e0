"""Translation from English to German on Multi30k, with subwords, a small Transformer and beam search.

git clone https://github.com/multi30k/dataset multi30k
seqloom train recipes/multi30k/translation.py ++data_folder multi30k
seqloom forward recipes/multi30k/translation.py ++data_folder multi30k
seqloom references recipes/multi30k/translation.py ++data_folder multi30k --key de -o german.tsv
seqloom score german.tsv recipes/multi30k/work/translation/hypotheses.tsv --tokenize none
"""

from pathlib import Path

import captions
import numpy as np

import seqloom as sl
from seqloom.models import TransformerDecoder, TransformerEncoder
from seqloom_datasets import MetaDataset
from seqloom_engine import HypothesisWriter

data_folder = "multi30k"
model = str(Path(__file__).parent / "work" / "translation" / "epoch")

source_dim, target_dim = sl.Dim(None, name="english"), sl.Dim(None, name="german")
extern_data = {
    "en": {"dims": [sl.batch_dim, source_dim], "sparse_dim": captions.subword_dim},
    "de": {"dims": [sl.batch_dim, target_dim], "sparse_dim": captions.subword_dim},
}


def pairs(part, **options):
    sides = {language: captions.sentences(data_folder, part, language, Path(model).parent) for language in extern_data}
    return MetaDataset(sides, {language: (language, "data") for language in sides}, **options)


def train():
    return pairs("train", seq_ordering="random")


def dev():
    return pairs("val")


def forward_data():
    return pairs("test_2016_flickr")


num_epochs = 6
max_seqs = 64
optimizer = {"class": "adamw", "betas": (0.9, 0.98), "weight_decay": 0.05}
learning_rate = 3e-3
gradient_clip_global_norm = 1.0


def dynamic_learning_rate(*, epoch_continuous, learning_rate, **_):
    """Up for the first tenth of the run, then down."""
    return learning_rate * float(np.interp(epoch_continuous / num_epochs, [0, 0.1, 1], [0.01, 1, 0.01]))


class Model(sl.Module):
    """Both languages and the output share one embedding."""

    def __init__(self):
        super().__init__()
        dim = sl.Dim(128, name="model")
        options = {"num_layers": 3, "num_heads": 4, "dropout": 0.0, "att_dropout": 0.0, "input_dropout": 0.1}
        self.encoder = TransformerEncoder(captions.subword_dim, dim, **options)
        self.decoder = TransformerDecoder(dim, captions.subword_dim, dim, **options)
        self.encoder.input_embedding = self.decoder.input_embedding


get_model = Model


def train_step(model, extern_data):
    encoded = model.encoder(extern_data["en"], spatial_dim=source_dim)
    encoder = model.decoder.transform_encoder(encoded, axis=source_dim)
    captions.mark_cross_entropy(model.decoder, extern_data["de"], spatial_dim=target_dim, encoder=encoder)


def forward_step(model, extern_data):
    encoded = model.encoder(extern_data["en"], spatial_dim=source_dim)
    decoder = sl.search.DecoderScorer(
        model.decoder, encoded, spatial_dim=source_dim, start_label=captions.START, end_label=captions.END
    )
    best = sl.search.beam_search(
        decoder,
        batch_dims=[sl.batch_dim],
        beam_size=5,
        max_length=2 * source_dim.get_size_tensor() + 5,
        length_normalization=1.0,
    )
    best.labels.mark_as_default_output()


def forward_callback():
    work = Path(model).parent
    return HypothesisWriter(work / "hypotheses.tsv", vocab=captions.subwords(data_folder, work))
