"""A Transformer language model of Multi30k's English captions. Forwarding goes on from the start of each test caption.

git clone https://github.com/multi30k/dataset multi30k
seqloom train recipes/multi30k/language_model.py ++data_folder multi30k
seqloom forward recipes/multi30k/language_model.py ++data_folder multi30k
"""

from pathlib import Path

import captions
import numpy as np

import seqloom as sl
from seqloom.models import TransformerDecoder
from seqloom_engine import HypothesisWriter

data_folder = "multi30k"
language = "en"
model = str(Path(__file__).parent / "work" / "language_model" / "epoch")

text_dim = sl.Dim(None, name="text")
extern_data = {"data": {"dims": [sl.batch_dim, text_dim], "sparse_dim": captions.subword_dim}}


def train():
    return captions.sentences(data_folder, "train", language, Path(model).parent, seq_ordering="random")


def dev():
    return captions.sentences(data_folder, "val", language, Path(model).parent)


def forward_data():
    return captions.sentences(data_folder, "test_2016_flickr", language, Path(model).parent)


num_epochs = 3
max_seqs = 64
optimizer = {"class": "adamw", "betas": (0.9, 0.98), "weight_decay": 0.05}
learning_rate = 3e-3
gradient_clip_global_norm = 1.0
calculate_exp_loss = True  # That is the perplexity.


def dynamic_learning_rate(*, epoch_continuous, learning_rate, **_):
    """Up for the first tenth of the run, then down."""
    return learning_rate * float(np.interp(epoch_continuous / num_epochs, [0, 0.1, 1], [0.01, 1, 0.01]))


def get_model():
    return TransformerDecoder(None, captions.subword_dim, 128, num_layers=2, num_heads=4, dropout=0.0, att_dropout=0.0)


def train_step(model, extern_data):
    captions.mark_cross_entropy(model, extern_data["data"], spatial_dim=text_dim)


def forward_step(model, extern_data):
    prompt, prompt_dim = sl.slice(extern_data["data"], axis=text_dim, end=3)
    scorer = sl.search.DecoderScorer(model, start_label=captions.START, end_label=captions.END)
    drawn = sl.search.sample(scorer, batch_dims=[sl.batch_dim], prompt=prompt, max_length=50, top_p=0.8)
    text, _ = sl.concat((prompt, prompt_dim), (drawn.labels, drawn.spatial_dim))
    text.mark_as_default_output()


def forward_callback():
    work = Path(model).parent
    return HypothesisWriter(work / "samples.tsv", vocab=captions.subwords(data_folder, work))
