"""Losses, CTC and the edit distance."""

from seqloom import (
    cross_entropy,
    ctc_best_path,
    ctc_durations_from_path,
    ctc_greedy_decode,
    ctc_loss,
    ctc_no_label_loop_blank_durations_from_path,
    edit_distance,
)

__all__ = [
    "cross_entropy",
    "ctc_best_path",
    "ctc_durations_from_path",
    "ctc_greedy_decode",
    "ctc_loss",
    "ctc_no_label_loop_blank_durations_from_path",
    "edit_distance",
]
