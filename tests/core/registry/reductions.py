"""Reductions, products and losses."""

import numpy as np

import seqloom as sl
from tests.core.registry import case, exempt, formulas
from tests.core.registry.formulas import log_softmax, logsumexp, mean, softmax
from tests.core.registry.inputs import CLASSES, FEATURE

BLANK = 4

case(
    "reduce_sum reduce_mean reduce_max reduce_min",
    lambda d: [op(d.x, axis=d.time) for op in (sl.reduce_sum, sl.reduce_mean, sl.reduce_max, sl.reduce_min)],
    lambda s: [s.x.sum(0), mean(s.x), s.x.max(0, initial=-np.inf), s.x.min(0, initial=np.inf)],
)
case(
    "reduce_logsumexp reduce_logmeanexp",
    lambda d: [sl.reduce_logsumexp(d.x, axis=d.time), sl.reduce_logmeanexp(d.x, axis=[FEATURE, d.time])],
    lambda s: [logsumexp(s.x, 0), np.log(mean(np.exp(s.x).ravel()))],
)
case(
    "reduce_any reduce_all",
    lambda d: [sl.reduce_any(d.x > 1, axis=d.time), sl.reduce_all(d.x < 1, axis=d.time)],
    lambda s: [(s.x > 1).any(0), (s.x < 1).all(0)],
)
case(
    "reduce_argmax reduce_argmin",
    lambda d: [sl.reduce_argmax(d.x, axis=d.time), sl.reduce_argmin(d.labels, axis=d.time)],
    lambda s: [s.x.argmax(0), s.labels.argmin(0)],
    min_length=1,
)
case(
    "reduce: over features, and over two ragged dims",
    lambda d: [
        sl.reduce(d.x, mode="argmax", axis=FEATURE),
        sl.reduce(d.x * d.memory, mode="mean", axis=[d.time, d.other]),
    ],
    lambda s: [s.x.argmax(1), mean(s.x) * mean(s.memory)],
)
case(
    "reduce moments: over the batch",
    lambda d: [
        sl.reduce_sum(d.x, axis=[d.batch, d.time]),
        sl.reduce_max(d.signal, axis=[d.time, d.batch]),
        sl.moments(d.x, [d.batch, d.time], correction=1),
    ],
    lambda batch: [
        (x := np.concatenate([s.x for s in batch])).sum(0),
        np.concatenate([s.signal for s in batch]).max(),
        x.mean(0),
        x.var(0, ddof=1),
    ],
    whole_batch=True,
)
case(
    "moments normalize",
    lambda d: [sl.moments(d.x, d.time), sl.normalize(d.x, axis=d.time, epsilon=0.1)],
    lambda s: [mean(s.x), (variance := mean((s.x - mean(s.x)) ** 2)), (s.x - mean(s.x)) / np.sqrt(variance + 0.1)],
)
case("reduce_out", lambda d: sl.reduce_out(d.x, mode="max", num_pieces=2), lambda s: s.x.reshape(-1, 2, 2).max(2))
case(
    "cumsum",
    lambda d: [sl.cumsum(d.x, spatial_dim=d.time), sl.cumsum(d.x, spatial_dim=FEATURE)],
    lambda s: [s.x.cumsum(0), s.x.cumsum(1)],
)
case(
    "softmax log_softmax",
    lambda d: [op(d.x, axis=axis) for op in (sl.softmax, sl.log_softmax) for axis in (d.time, FEATURE)],
    lambda s: [op(s.x, axis) for op in (softmax, log_softmax) for axis in (0, 1)],
)
case(
    "matmul dot",
    lambda d: [
        sl.matmul(d.x, d.logits, reduce=d.time),
        sl.matmul(d.x, d.memory, reduce=FEATURE),
        sl.dot(d.x, d.vector, reduce=FEATURE),
        sl.matmul(d.targets, d.logits, reduce=CLASSES),
    ],
    lambda s: [s.x.T @ s.logits, s.x @ s.memory.T, s.x @ s.vector, s.logits.T[s.targets]],
)

ESTIMATES = {"logits": lambda x, axis: x, "log-probs": sl.log_softmax, "probs": sl.softmax}
for _title, _target, _weights in [
    ("labels", lambda d: d.labels, lambda s: np.eye(5)[s.labels]),
    ("distributions", lambda d: sl.label_smoothing(d.labels, 0.2), lambda s: np.eye(5)[s.labels] * 0.75 + 0.05),
]:
    case(
        f"cross_entropy: {_title}",
        lambda d, target=_target: [
            sl.cross_entropy(estimated=op(d.logits, axis=CLASSES), target=target(d), axis=CLASSES, estimated_type=kind)
            for kind, op in ESTIMATES.items()
        ],
        lambda s, weights=_weights: [-(weights(s) * log_softmax(s.logits, 1)).sum(1)] * 3,
    )
case(
    "cross_entropy: over time",
    lambda d: sl.cross_entropy(
        estimated=d.x, target=sl.softmax(d.y, axis=d.time), axis=d.time, estimated_type="logits"
    ),
    lambda s: -(softmax(s.y, 0) * log_softmax(s.x, 0)).sum(0),
)
case(
    "label_smoothing smooth_one_hot",
    lambda d: [sl.label_smoothing(d.logits, 0.2), sl.smooth_one_hot(d.labels, label_prob=0.6)],
    lambda s: [s.logits * 0.8 + (1 - s.logits) * 0.05, np.where(np.eye(5)[s.labels], 0.6, 0.1)],
)
case(
    "scaled_gradient scaled_gradient_ext label_smoothed_log_prob_gradient",
    lambda d: [
        sl.scaled_gradient(d.x, d.vector),
        sl.scaled_gradient_ext(d.y, scale=2.0, shift=0.5),
        sl.scaled_gradient_ext(d.signal, scale=2.0, shift=0.5, scale_shift_by_sum_over_axis=d.time),
        sl.label_smoothed_log_prob_gradient(d.logits, 0.1, exclude_labels=[BLANK]),
    ],
    lambda s: [s.x, s.y, s.signal, s.logits],
)
exempt("It needs a backend that trains, and has tests of its own with padding.", "gradient set_requires_gradient")


def mean_loss(d):
    sl.init_train_step_run_ctx()
    d.signal.mark_as_loss("signal")
    return sl.get_run_ctx().losses["signal"].get_mean_loss()


case("Loss", mean_loss, lambda batch: np.concatenate([s.signal for s in batch]).mean(), whole_batch=True)


def ctc(op, d, **options):
    dims = {"input_spatial_dim": d.time, "targets_spatial_dim": d.other}
    return op(logits=d.logits, targets=d.targets, blank_index=BLANK, **dims, **options)


def ctc_loss(s, combine, label_loop=True):
    scores = list(formulas.ctc_paths(s.logits, s.targets, BLANK, label_loop).values())
    return -combine(scores) + 0.0 if scores else 0.0


def best_path(s, label_loop):
    paths = formulas.ctc_paths(s.logits, s.targets, BLANK, label_loop)
    return np.array(max(paths, key=paths.get, default=[BLANK] * len(s.logits)), int)


case("ctc_loss", lambda d: ctc(sl.ctc_loss, d), lambda s: ctc_loss(s, np.logaddexp.reduce))
case(
    "ctc_loss: the best path only, without label loops",
    lambda d: ctc(sl.ctc_loss, d, max_approx=True, label_loop=False),
    lambda s: ctc_loss(s, max, label_loop=False),
)
case("ctc_best_path", lambda d: ctc(sl.ctc_best_path, d), lambda s: best_path(s, True), gradients=False)
case(
    "ctc_best_path: without label loops",
    lambda d: ctc(sl.ctc_best_path, d, label_loop=False),
    lambda s: best_path(s, False),
    gradients=False,
)
case(
    "ctc_greedy_decode",
    lambda d: sl.ctc_greedy_decode(d.logits, in_spatial_dim=d.time, blank_index=BLANK),
    lambda s: np.array(formulas.collapse(s.logits.argmax(1), BLANK), int),
)
case(
    "ctc_durations_from_path ctc_no_label_loop_blank_durations_from_path",
    lambda d: [
        op(path=d.counts, path_spatial_dim=d.time, blank_index=0)
        for op in (sl.ctc_durations_from_path, sl.ctc_no_label_loop_blank_durations_from_path)
    ],
    lambda s: [formulas.ctc_durations(s.counts, 0), np.diff([-1, *np.flatnonzero(s.counts), len(s.counts)]) - 1],
)
case(
    "edit_distance",
    lambda d: sl.edit_distance(d.counts, d.time, d.targets, d.other),
    lambda s: formulas.edit_distance(s.counts, s.targets),
    gradients=False,
)
