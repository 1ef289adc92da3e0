"""What the two FSDD recipes share: the data and the acoustic encoder."""

import csv
import re
from pathlib import Path

import seqloom as sl
from seqloom.models import ConformerConvSubsample, ConformerEncoder
from seqloom_datasets import CharacterTargets, ManifestDataset

SOURCE = "git clone https://github.com/Jakobovski/free-spoken-digit-dataset"
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TAKES = {"test": range(5), "dev": range(5, 7), "train": range(7, 50)}  # The test set is the official one.

letters = CharacterTargets(labels=sorted(set("".join(WORDS))), unknown_label=None)
letter_dim = sl.Dim(letters.num_labels, name="letter")
class_dim, blank = letter_dim + 1, letter_dim.dimension
sample_dim, channel_dim, word_dim = sl.Dim(None, name="samples"), sl.Dim(1, name="channel"), sl.Dim(None, name="word")
extern_data = {
    "data": {"dims": [sl.batch_dim, sample_dim, channel_dim], "feature_dim": channel_dim},
    "classes": {"dims": [sl.batch_dim, word_dim], "sparse_dim": letter_dim, "dtype": "int32"},
}


def recordings(data_folder, part, work_folder, **options):
    """A part of the data. The files are named DIGIT_SPEAKER_TAKE, and are listed in a manifest in ``work_folder``."""
    files = sorted(Path(data_folder).resolve().glob("recordings/*"))
    names = {file: re.fullmatch(r"(\d)_[a-z]+_(\d+)\.(wav|flac)", file.name) for file in files}
    rows = [
        (file.stem, file, WORDS[int(name[1])]) for file, name in names.items() if name and int(name[2]) in TAKES[part]
    ]
    if not rows:
        raise FileNotFoundError(f"{data_folder} has no recordings. Run `{SOURCE}`, and name it with ++data_folder.")
    manifest = Path(work_folder, f"{part}.csv")
    manifest.parent.mkdir(parents=True, exist_ok=True)
    with manifest.open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([("id", "audio", "text"), *rows])
    return ManifestDataset(manifest, audio={"features": "raw", "sample_rate": 8000}, targets=letters, **options)


class Encoder(sl.Module):
    """From samples to a vector for every 20 ms."""

    def __init__(self):
        super().__init__()
        self.mel_dim, self.out_dim = sl.Dim(40, name="mel"), sl.Dim(64, name="model")
        self.norm = sl.BatchNorm(self.mel_dim, affine=False, use_mask=True)
        self.conformer = ConformerEncoder(
            self.mel_dim,
            self.out_dim,
            num_layers=2,
            input_layer=ConformerConvSubsample(self.mel_dim, out_dims=[16], filter_sizes=[3], strides=[2]),
            ff_dim=128,
            conv_kernel_size=15,
            input_dropout=0.0,
            dropout=0.0,
            att_dropout=0.0,
        )

    def __call__(self, audio):
        """The vectors, and the dim of their frames."""
        x, frames = sl.audio.log_mel_filterbank_from_raw(
            audio, in_spatial_dim=sample_dim, out_dim=self.mel_dim, sampling_rate=8000
        )
        x = sl.audio.specaugment(
            self.norm(x),
            spatial_dim=frames,
            feature_dim=self.mel_dim,
            max_consecutive_spatial_dims=3,
            max_consecutive_feature_dims=5,
            steps=(0, 0, 10**9),
        )
        return self.conformer(x, in_spatial_dim=frames)
