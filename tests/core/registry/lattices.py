"""The transducer loss and forced alignment."""

import itertools

import numpy as np

import seqloom as sl
from tests.core.registry import case, exempt, formulas

BLANK = 4


def transducer_alignments(frames, targets, blank):
    """Every alignment, as its list of (frame, labels so far, class). It ends with the last frame's blank."""
    for places in itertools.combinations(range(frames + len(targets) - 1), len(targets)) if frames else ():
        edges, t, u = [], 0, 0
        for step in range(frames + len(targets)):
            edges.append((t, u, targets[u] if step in places else blank))
            t, u = (t, u + 1) if step in places else (t + 1, u)
        yield edges


def transducer_loss(log_probs, targets, blank):
    """The loss, and its gradient by ``log_probs [frames, labels + 1, classes]``."""
    alignments, gradient = list(transducer_alignments(len(log_probs), targets, blank)), np.zeros(log_probs.shape)
    scores = [sum(float(log_probs[edge]) for edge in edges) for edges in alignments]
    total = np.logaddexp.reduce(scores)
    if total == -np.inf:
        return 0.0, gradient
    for edges, score in zip(alignments, scores, strict=True):
        for edge in edges:
            gradient[edge] -= np.exp(score - total)
    return -total, gradient


def joint_loss(d):
    predictions, _ = sl.pad(d.memory, axes=[d.other], padding=[(1, 0)], value=0.5)
    logits = sl.combine_bc(d.logits, "*", sl.reduce_sum(predictions, axis=predictions.feature_dim))
    logits.feature_dim = d.logits.feature_dim
    dims = {"input_spatial_dim": d.time, "targets_spatial_dim": d.other}
    return sl.transducer_loss(logits=logits, targets=d.targets, blank_index=BLANK, **dims)


def expected_joint_loss(s):
    logits = s.logits[:, None] * np.concatenate([[2.0], s.memory.sum(1)])[:, None]
    return transducer_loss(formulas.log_softmax(logits, 2), s.targets, BLANK)[0]


case("transducer_loss", joint_loss, expected_joint_loss)


def ctc_alignment(logits, targets, blank, label_loop=True):
    """The best of all paths, and each label's first frame, last frame and mean log-probability."""
    paths, count = formulas.ctc_paths(logits, targets, blank, label_loop), len(targets)
    if not paths:
        return [np.full(len(logits), blank), np.full(count, -1), np.full(count, -1), np.full(count, -np.inf)]
    path, log_probs = max(paths, key=paths.get), formulas.log_softmax(logits, 1)
    runs = itertools.groupby(range(len(path)), lambda t: (path[t], 0 if label_loop else t))
    spans = [list(frames) for (label, _), frames in runs if label != blank]
    scores = [log_probs[span, label].mean() for span, label in zip(spans, targets, strict=True)]
    first, last = (np.array([span[end] for span in spans], int) for end in (0, -1))
    return [np.array(path, int), first, last, np.array(scores)]


case(
    "ctc_align",
    lambda d: sl.ctc_align(
        logits=d.logits, targets=d.targets, input_spatial_dim=d.time, targets_spatial_dim=d.other, blank_index=BLANK
    ),
    lambda s: ctc_alignment(s.logits, s.targets, BLANK),
    gradients=False,
)
exempt("It is the result of ctc_align.", "CtcAlignment")
