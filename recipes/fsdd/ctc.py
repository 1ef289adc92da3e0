"""Speech recognition on the Free Spoken Digit Dataset: a small Conformer that spells with CTC, without a lexicon.

git clone https://github.com/Jakobovski/free-spoken-digit-dataset
seqloom train recipes/fsdd/ctc.py ++data_folder free-spoken-digit-dataset
seqloom forward recipes/fsdd/ctc.py ++data_folder free-spoken-digit-dataset
seqloom references recipes/fsdd/ctc.py ++data_folder free-spoken-digit-dataset -o digits.tsv
seqloom score digits.tsv recipes/fsdd/work/ctc/hypotheses.tsv
"""

from pathlib import Path

import digits
import numpy as np

import seqloom as sl
from seqloom_engine import HypothesisWriter

data_folder = "free-spoken-digit-dataset"
model = str(Path(__file__).parent / "work" / "ctc" / "epoch")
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
    def __init__(self):
        super().__init__()
        self.encoder = digits.Encoder()
        self.output = sl.Linear(self.encoder.out_dim, digits.class_dim)

    def __call__(self, audio):
        """The logits of each frame, and the dim of the frames."""
        x, frames = self.encoder(audio)
        return self.output(x), frames


get_model = Model


def train_step(model, extern_data):
    logits, frames = model(extern_data["data"])
    loss = sl.ctc_loss(
        logits=logits,
        targets=extern_data["classes"],
        input_spatial_dim=frames,
        targets_spatial_dim=digits.word_dim,
        blank_index=digits.blank,
    )
    loss.mark_as_loss("ctc", use_normalized_loss=True, custom_inv_norm_factor=digits.word_dim.get_size_tensor())


def forward_step(model, extern_data):
    logits, frames = model(extern_data["data"])
    letters, _ = sl.ctc_greedy_decode(
        logits, in_spatial_dim=frames, blank_index=digits.blank, target_dim=digits.letter_dim
    )
    letters.mark_as_default_output()


def forward_callback():
    return HypothesisWriter(Path(model).with_name("hypotheses.tsv"), vocab=digits.letters)
