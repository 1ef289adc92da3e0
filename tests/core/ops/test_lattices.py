"""The transducer loss and CTC alignments, against enumerating every alignment."""

import math

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, DimError
from tests.core.ops.arrays import array, close, ragged, rows, tensor
from tests.core.registry.formulas import log_softmax
from tests.core.registry.lattices import ctc_alignment, transducer_loss

CLASSES = sl.Dim(4, name="classes")
BLANK = 1


class Batch:
    """Random logits with NaN in all padding, for sequences given as (frames, targets)."""

    def __init__(self, *sequences, joint=True):
        self.sequences = sequences
        self.batch, self.time = ragged([frames for frames, _ in sequences])
        self.labels = sl.Dim(tensor([len(y) for _, y in sequences], self.batch, device="cpu"), name="labels")
        width = max(len(y) for _, y in sequences)
        padded = [[*y, *[99] * (width - len(y))] for _, y in sequences]
        self.targets = tensor(padded, self.batch, self.labels, dtype="int32")
        self.dims = [self.batch, self.time, *[1 + self.labels] * joint, CLASSES]
        self.logits = np.full([dim.width for dim in self.dims], math.nan, "float32")
        self.real = [np.s_[i, :frames, : len(y) + 1][: 2 + joint] for i, (frames, y) in enumerate(sequences)]
        rng = np.random.default_rng(0)
        for real in self.real:
            self.logits[real] = rng.normal(0, 2, self.logits[real].shape)

    def call(self, op, logits=None, blank_index=BLANK, **options):
        logits = tensor(self.logits, *self.dims, feature_dim=CLASSES) if logits is None else logits
        dims = {"input_spatial_dim": self.time, "targets_spatial_dim": self.labels}
        return op(logits=logits, targets=self.targets, blank_index=blank_index, **dims, **options)

    def loss_and_gradient(self, dtype="float32", **options):
        logits = sl.cast(tensor(self.logits, *self.dims, feature_dim=CLASSES), dtype)
        sl.set_requires_gradient(logits)
        losses = self.call(sl.transducer_loss, logits, **options)
        return losses, array(sl.gradient(sl.reduce_sum(losses, axis=self.batch), logits))

    def enumerated(self, normalize=True):
        losses, gradient = [], np.zeros(self.logits.shape)
        for real, (_, targets) in zip(self.real, self.sequences, strict=True):
            scores = self.logits[real].astype("float64")
            loss, by_scores = transducer_loss(log_softmax(scores, 2) if normalize else scores, targets, BLANK)
            through_softmax = np.exp(log_softmax(scores, 2)) * by_scores.sum(2, keepdims=True) if normalize else 0
            gradient[real] = by_scores - through_softmax
            losses.append(loss)
        return losses, gradient


MIXED = (5, [0, 2, 2]), (3, []), (1, [3, 0, 2, 3]), (1, []), (0, [2]), (0, []), (4, [3])


@pytest.mark.parametrize("sequences", [MIXED, [(3, []), (1, [])], [(1, [2])], [(0, [2]), (0, [])]])
def test_transducer_loss_is_the_sum_over_all_alignments(backend, sequences):
    batch = Batch(*sequences)
    close(batch.call(sl.transducer_loss), batch.enumerated()[0])


@pytest.mark.parametrize("normalize", [True, False])
def test_transducer_gradient_is_that_of_the_sum_and_0_in_the_padding(training_backend, normalize):
    batch = Batch(*MIXED)
    batch.logits[0, 1, 1, 2] = batch.logits[6, :, 0, 3] = -math.inf  # One edge is shut, and all of a sequence's ways.
    for got, expected in zip(
        batch.loss_and_gradient(logits_normalized=not normalize), batch.enumerated(normalize), strict=True
    ):
        close(got, expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_transducer_loss_of_half_precision_is_computed_in_full(training_backend, dtype):
    batch = Batch(*MIXED)
    batch.logits = np.round(batch.logits * 8) / 8
    losses, gradient = batch.loss_and_gradient(dtype)
    assert losses.dtype == "float32"
    close(losses, batch.enumerated()[0])
    close(gradient, batch.enumerated()[1], 1e-2)


def test_transducer_gradient_stays_exact_when_the_loss_is_large(training_backend):
    frames, count, score = 60, 20, -1000.25
    batch = Batch((frames, [2] * count))
    batch.logits[:] = score  # So all alignments are equally likely.
    losses, gradient = batch.loss_and_gradient(logits_normalized=True)
    close(losses, [-score * (frames + count) - math.log(math.comb(frames + count - 1, count))], 1e-6)
    close(gradient[0, 0, 0], np.array([0, 1 - frames, -count, 0]) / (frames + count - 1), 1e-6)


def test_transducer_loss_takes_packed_logits_and_a_named_prediction_dim(backend):
    batch, predictions = Batch(*MIXED), sl.Dim(5, name="predictions")
    logits = sl.pack(tensor(batch.logits, batch.batch, batch.time, predictions, CLASSES, feature_dim=CLASSES))
    assert logits.layout.packing is not None
    close(batch.call(sl.transducer_loss, logits, prediction_spatial_dim=predictions), batch.enumerated()[0])
    with pytest.raises(DimError, match="name that dim with prediction_spatial_dim"):
        batch.call(sl.transducer_loss, logits)


def test_transducer_loss_refuses_too_few_predictions(backend):
    batch, predictions = Batch((2, [0, 2])), sl.Dim(2, name="predictions")
    logits = tensor(batch.logits[:, :, :2], batch.batch, batch.time, predictions, CLASSES, feature_dim=CLASSES)
    with pytest.raises(DimError, match="one after the last"):
        batch.call(sl.transducer_loss, logits, prediction_spatial_dim=predictions)


@pytest.mark.parametrize("label_loop", [True, False])
def test_alignment_is_the_best_of_all_paths(backend, label_loop):
    sequences = (6, [0, 2, 2]), (6, [3]), (4, [0, 3, 0, 2]), (2, [3, 3]), (1, [2]), (1, [0, 2]), (3, []), (0, [2])
    batch = Batch(*sequences, joint=False)
    alignment = batch.call(sl.ctc_align, label_loop=label_loop)
    got = [rows(x, batch.batch, batch.time if x is alignment.path else batch.labels) for x in alignment]
    for i, (real, (_, targets)) in enumerate(zip(batch.real, sequences, strict=True)):
        for field, expected in zip(got, ctc_alignment(batch.logits[real], targets, BLANK, label_loop), strict=True):
            close(field[i], expected)


def test_alignment_stays_exact_when_the_logits_are_large(backend):
    batch = Batch((6, [0, 2]), joint=False)
    batch.logits[0] = 2**22 + np.eye(4)[path := [BLANK, 0, 0, BLANK, BLANK, 2]] / 2  # Sums of two lose the half.
    assert array(batch.call(sl.ctc_align).path).ravel().tolist() == path


@pytest.mark.parametrize("op", [sl.transducer_loss, sl.ctc_loss, sl.ctc_align, sl.ctc_best_path])
@pytest.mark.parametrize("label", [-1, 4])
def test_labels_beyond_the_classes_are_refused(backend, op, label):
    batch = Batch((4, [0, label]), joint=op is sl.transducer_loss)
    if batch.targets.device != "cpu":
        pytest.skip("labels are not read back from a device")
    with pytest.raises(DimError, match=f"{op.__name__} got the index {label}, but .* go from 0 to 3"):
        batch.call(op)


@pytest.mark.parametrize("op", [sl.transducer_loss, sl.ctc_align])
def test_the_blank_is_refused_as_a_target_but_not_as_padding(backend, op):
    batch = Batch((4, [3, 2]), (2, [2]), joint=op is sl.transducer_loss)
    if batch.targets.device != "cpu":
        pytest.skip("labels are not read back from a device")
    batch.call(op, blank_index=0)
    with pytest.raises(ArgumentError, match="the label 3, which is the blank"):
        batch.call(op, blank_index=-1)


def test_alignment_in_seconds(backend):
    batch = Batch((5, [0, 2]), (1, [0, 2]), joint=False)
    batch.logits[0] = 9 * np.eye(4)[[BLANK, 0, 0, BLANK, 2]]
    start, end = batch.call(sl.ctc_align).seconds(0.04)
    close(start, [[0.04, 0.16], [math.nan, math.nan]])
    close(end, [[0.12, 0.2], [math.nan, math.nan]])
