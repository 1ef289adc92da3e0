"""Picking, collecting and ordering entries."""

import numpy as np

import seqloom as sl
from tests.core.registry import case
from tests.core.registry.formulas import binned, fit, logsumexp, softmax
from tests.core.registry.inputs import CLASSES, FEATURE

THREE = sl.Dim(3, name="three")

case(
    "gather: classes",
    lambda d: [sl.gather(d.logits, indices=indices, axis=CLASSES) for indices in (d.labels, d.targets, d.amount, -2)],
    lambda s: [s.logits[range(len(s.x)), s.labels], s.logits[:, s.targets], s.logits[:, s.amount], s.logits[:, -2]],
)
case(
    "gather: frames",
    lambda d: [
        *(sl.gather(d.x, indices=indices, axis=d.time, clip_to_valid=True) for indices in (d.targets, d.labels)),
        sl.gather(d.x, indices=-1, axis=d.time),
    ],
    lambda s: [s.x.take(s.targets, 0, mode="clip"), s.x.take(s.labels, 0, mode="clip"), s.x[-1]],
    min_length=1,
)
case(
    "scatter scatter_mean",
    lambda d: [
        *(sl.scatter(d.x, indices=d.labels, indices_dim=d.time, mode=mode) for mode in ("sum", "max")),
        sl.scatter(d.x, indices=d.labels, indices_dim=d.time, mode="min", fill_value=7.0),
        sl.scatter_mean(d.x, indices=d.labels, indices_dim=d.time),
    ],
    lambda s: [
        binned(s.x, s.labels, 5, lambda x, op=op: op(x, 0), empty)
        for op, empty in [(np.sum, 0.0), (np.max, -np.inf), (np.min, 7.0), (np.mean, 0.0)]
    ],
)
case(
    "scatter_logsumexp scatter_logmeanexp scatter_argmax",
    lambda d: [
        op(d.signal, indices=d.counts, indices_dim=d.time, out_dim=THREE)
        for op in (sl.scatter_logsumexp, sl.scatter_logmeanexp, sl.scatter_argmax)
    ],
    lambda s: [
        binned(s.signal, s.counts, 3, lambda x: logsumexp(x, 0), -np.inf),
        binned(s.signal, s.counts, 3, lambda x: np.log(np.exp(x).mean()), -np.inf),
        binned(np.arange(len(s.x)), s.counts, 3, lambda places: places[s.signal[places].argmax()], -1),
    ],
)
case(
    "scatter: into time",
    lambda d: sl.scatter(d.x, indices=sl.range_over_dim(d.time) // 2, indices_dim=d.time, out_dim=d.time),
    lambda s: binned(s.x, np.arange(len(s.x)) // 2, len(s.x), lambda x: x.sum(0), 0.0).reshape(-1, 4),
)
case(
    "scatter: over the batch",
    lambda d: sl.scatter(d.signal, indices=d.labels, indices_dim=[d.batch, d.time]),
    lambda batch: sum(np.bincount(s.labels, s.signal, 5) for s in batch),
    whole_batch=True,
)


def select_and_scatter(d):
    selected, dim = sl.masked_select(d.x, mask=d.mask, dims=[d.time])
    return selected, *(sl.masked_scatter(selected, y, mask=d.mask, dims=[d.time], in_dim=dim) for y in (d.y, None))


def pack_and_pad(d):
    frames, dim = sl.pack_padded(d.x, dims=[d.batch, d.time])
    content, content_dim = sl.packed_flat_content(sl.pack(d.y))
    imported = sl.pack_import(content, batch_dim=d.batch, spatial_dim=d.time, packed_dim=content_dim)
    return sl.pad_packed(frames * 2, in_dim=dim, dims=[d.batch, d.time]), sl.unpack(sl.packed_regap(imported, 2))


case(
    "masked_select masked_scatter",
    select_and_scatter,
    lambda s: [s.x[s.mask], np.where(s.mask[:, None], s.x, s.y), s.x * s.mask[:, None]],
)
case(
    "pack_padded pad_packed pack packed_flat_content pack_import packed_regap unpack",
    pack_and_pad,
    lambda s: [2 * s.x, s.y],
)
case(
    "masked_select pack_padded: over the batch",
    lambda d: [
        sl.masked_select(d.x, mask=d.mask, dims=[d.batch, d.time]),
        sl.pack_padded(d.x, dims=[d.batch, d.time]),
        sl.pack_padded(d.signal, dims=[d.time, d.batch]),
    ],
    lambda batch: [
        np.concatenate([s.x[s.mask] for s in batch]),
        np.concatenate([s.x for s in batch]),
        [s.signal[i] for i in range(9) for s in batch if i < len(s.x)],
    ],
    whole_batch=True,
)
case(
    "top_k",
    lambda d: [sl.top_k(d.x, axis=axis, k=2) for axis in (FEATURE, d.time, [FEATURE, d.time])],
    lambda s: [
        *(result for x in (s.x, s.x.T) for result in (-np.sort(-x)[:, :2], np.argsort(-x)[:, :2])),
        -np.sort(-s.x, None)[:2],
        *np.unravel_index(np.argsort(-s.x.T, None)[:2], s.x.T.shape),
    ],
    min_length=2,
)
case(
    "sort",
    lambda d: [sl.sort(d.x, axis=d.time), sl.sort(d.x, axis=FEATURE), sl.sort(d.counts, axis=d.time, descending=True)],
    lambda s: [
        *(result for x in (s.x.T, s.x) for result in (np.sort(x), np.argsort(x))),
        -np.sort(-s.counts),
        np.argsort(-s.counts, kind="stable"),
    ],
)


def search(d):
    rising, _, dim = sl.sort(d.labels, axis=d.time)
    return [sl.search_sorted(rising, d.targets, axis=dim, side=side) for side in ("left", "right")]


def top_p(probs, p, one_more):
    return np.array([probs[probs > q].sum() + q * (not one_more) <= p or q == probs.max() for q in probs], bool)


case("search_sorted", search, lambda s: [np.sort(s.labels).searchsorted(s.targets, side) for side in ("left", "right")])
case(
    "top_k_mask top_p_mask",
    lambda d: [
        sl.top_k_mask(d.signal, axis=d.time, k=d.amount + 1),
        sl.top_k_mask(d.x, axis=FEATURE, k=3),
        *(
            sl.top_p_mask(sl.softmax(d.signal, axis=d.time), axis=d.time, p=0.7, one_more=more)
            for more in (True, False)
        ),
    ],
    lambda s: [
        (s.signal > s.signal[:, None]).sum(1) <= s.amount,
        s.x > s.x.min(1, keepdims=True),
        *(top_p(softmax(s.signal, 0), 0.7, more) for more in (True, False)),
    ],
)
case(
    "random_choice_with_replacement random_choice_without_replacement: without chance",
    lambda d: [
        sl.random_choice_with_replacement([d.batch, d.time], probs=sl.one_hot(d.labels), axis=CLASSES),
        sl.random_choice_without_replacement(log_probs=d.signal, axis=d.time, num_samples_dim=THREE, noise_scale=0.0),
    ],
    lambda s: [s.labels, np.argsort(-s.signal)[:3]],
    min_length=3,
)
SLICES = [(1, None, None), (None, -2, None), (-2, None, None), (1, -1, 2), (None, None, -1), (-2, 0, -2)]
case(
    "slice: as in Python",
    lambda d: [sl.slice(d.x, axis=d.time, start=start, end=end, step=step) for start, end, step in SLICES],
    lambda s: [s.x[slice(*bounds)] for bounds in SLICES],
)
case(
    "slice: by sizes",
    lambda d: [
        sl.slice(d.x, axis=d.time, start=d.amount),
        sl.slice(d.x, axis=d.time, end=d.amount),
        sl.slice(d.x, axis=d.time, start=d.amount, size=2),
        sl.slice(d.x, axis=d.time, start=1, size=d.other),
        sl.slice(d.x, axis=d.time, end=3),
        sl.slice(d.x, axis=FEATURE, start=1, end=3),
    ],
    lambda s: [
        s.x[s.amount :],
        s.x[: s.amount],
        fit(s.x[s.amount :], 2),
        fit(s.x[1:], len(s.memory)),
        fit(s.x, 3),
        s.x[:, 1:3],
    ],
)
case(
    "repeat",
    lambda d: [sl.repeat(d.x, in_spatial_dim=d.time, repeats=repeats) for repeats in (d.counts, 2)],
    lambda s: [s.x.repeat(s.counts, 0), s.x.repeat(2, 0)],
)
