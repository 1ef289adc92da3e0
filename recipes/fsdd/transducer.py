"""Speech recognition on the Free Spoken Digit Dataset: a small Conformer and an LSTM as a transducer.

git clone https://github.com/Jakobovski/free-spoken-digit-dataset
seqloom train recipes/fsdd/transducer.py ++data_folder free-spoken-digit-dataset
seqloom forward recipes/fsdd/transducer.py ++data_folder free-spoken-digit-dataset
seqloom references recipes/fsdd/transducer.py ++data_folder free-spoken-digit-dataset -o digits.tsv
seqloom score digits.tsv recipes/fsdd/work/transducer/hypotheses.tsv
"""

from pathlib import Path

import digits
import numpy as np

import seqloom as sl
from seqloom_engine import HypothesisWriter

data_folder = "free-spoken-digit-dataset"
model = str(Path(__file__).parent / "work" / "transducer" / "epoch")
extern_data = digits.extern_data


def train():
    return digits.recordings(data_folder, "train", Path(model).parent, seq_ordering="random")


def dev():
    return digits.recordings(data_folder, "dev", Path(model).parent)


def forward_data():
    return digits.recordings(data_folder, "test", Path(model).parent)


num_epochs = 20
max_seqs = 32
optimizer = {"class": "adamw", "betas": (0.9, 0.98), "weight_decay": 0.05}
learning_rate = 5e-3
gradient_clip_global_norm = 5.0


def dynamic_learning_rate(*, epoch_continuous, learning_rate, **_):
    """Up for the first tenth of the run, then down."""
    return learning_rate * float(np.interp(epoch_continuous / num_epochs, [0, 0.1, 1], [0.01, 1, 0.01]))


class Model(sl.Module):
    """Joins each frame with what an LSTM makes of the letters so far. Its first input is the blank."""

    def __init__(self):
        super().__init__()
        self.encoder = digits.Encoder()
        dim = self.encoder.out_dim
        self.embedding = sl.Embedding(digits.class_dim, sl.Dim(16, name="embedding"))
        self.lstm = sl.LSTM(self.embedding.out_dim, dim)
        self.output = sl.Linear(dim, digits.class_dim)

    def predict(self, labels, state, spatial_dim=sl.single_step_dim):
        return self.lstm(self.embedding(labels), state=state, spatial_dim=spatial_dim)

    def join(self, frames, predictions):
        return self.output(sl.tanh(sl.combine_bc(frames, "+", predictions)))


get_model = Model


def train_step(model, extern_data):
    encoded, frames = model.encoder(extern_data["data"])
    labels = sl.set_sparse_dim(extern_data["classes"], digits.class_dim)
    history, (positions,) = sl.pad(labels, axes=[digits.word_dim], padding=[(1, 0)], value=digits.blank)
    predictions, _ = model.predict(history, state=None, spatial_dim=positions)
    loss = sl.transducer_loss(
        logits=model.join(encoded, predictions),
        targets=labels,
        input_spatial_dim=frames,
        targets_spatial_dim=digits.word_dim,
        blank_index=digits.blank,
    )
    loss.mark_as_loss("transducer", use_normalized_loss=True, custom_inv_norm_factor=digits.word_dim.get_size_tensor())


def forward_step(model, extern_data):
    encoded, frames = model.encoder(extern_data["data"])
    best = sl.search.transducer_search(
        encoded,
        spatial_dim=frames,
        vocab_dim=digits.class_dim,
        blank_index=digits.blank,
        initial_state=model.lstm.default_initial_state,
        predict=model.predict,
        joint=model.join,
        beam_size=4,
    )
    best.labels.mark_as_default_output()


def forward_callback():
    return HypothesisWriter(Path(model).with_name("hypotheses.tsv"), vocab=digits.letters)
