"""Changing dims, and joining and moving sequences."""

import numpy as np

import seqloom as sl
from tests.core.registry import case
from tests.core.registry.formulas import fit, pad_time
from tests.core.registry.inputs import CLASSES, FEATURE

ONE, OUTER, INNER = sl.Dim(1, name="one"), sl.Dim(2, name="outer"), sl.Dim(2, name="inner")


def sum_of_merged(d):
    merged, dim = sl.merge_dims(d.x * d.memory, dims=[d.time, d.other])
    return sl.reduce_sum(merged, axis=dim)


def concat_and_split(d):
    joined, dim = sl.concat((d.x, d.time), (d.memory, d.other), (d.y, d.time))
    return joined, sl.split(joined, axis=dim, out_dims=[d.time, d.other, d.time])


def extend_shortened(d):
    short, dim = sl.slice(d.x, axis=d.time, end=-2)
    return [
        sl.concat((short, dim), (d.memory, d.other)),
        sl.concat((d.memory, d.other), (short, dim)),
        sl.pad(short, axes=[dim], padding=[(1, 3)], value=7.0),
        sl.cum_concat_step(d.vector, prev_accum=short, axis=dim),
    ]


case("merge_dims", lambda d: sl.merge_dims(d.x, dims=[d.time, FEATURE]), lambda s: s.x.ravel())
case("merge_dims: two ragged ones", sum_of_merged, lambda s: s.x.sum(0) * s.memory.sum(0))
case(
    "split_dims reshape",
    lambda d: [
        sl.split_dims(d.x, axis=FEATURE, dims=[OUTER, INNER]),
        sl.split_dims(d.signal, axis=d.time, dims=[sl.Dim(None, name="chunks"), INNER], pad_value=7.0),
        sl.reshape(d.x, [FEATURE], [OUTER, INNER]),
        sl.reshape(d.x, [d.time, FEATURE], [d.time * 2, INNER]),
    ],
    lambda s: [
        s.x.reshape(-1, 2, 2),
        pad_time(s.signal, 0, len(s.x) % 2, 7.0).reshape(-1, 2),
        s.x.reshape(-1, 2, 2),
        s.x.reshape(-1, 2),
    ],
)
case(
    "expand_dim expand_dims squeeze",
    lambda d: [
        sl.expand_dim(d.x, d.other),
        sl.expand_dims(d.signal, [OUTER, ONE]),
        sl.squeeze(sl.expand_dim(d.x, ONE), ONE),
    ],
    lambda s: [s.x[:, None].repeat(len(s.memory), 1), s.signal[:, None, None].repeat(2, 1), s.x],
)
case(
    "stack unstack",
    lambda d: [sl.stack([d.x, d.y]), sl.unstack(d.x, axis=FEATURE)],
    lambda s: [np.stack([s.x, s.y]), *s.x.T],
)
case(
    "replace_dim replace_dim_v2",
    lambda d: [
        sl.replace_dim(d.x, in_dim=d.time),
        sl.replace_dim(d.x, in_dim=FEATURE, out_dim=sl.Dim(4, name="renamed")),
        *(sl.replace_dim_v2(d.x, in_dim=d.time, out_dim=dim) for dim in (d.other, CLASSES)),
    ],
    lambda s: [s.x, s.x, fit(s.x, len(s.memory)), fit(s.x, 5)],
)
case("concat split", concat_and_split, lambda s: [np.concatenate([s.x, s.memory, s.y]), s.x, s.memory, s.y])
case(
    "concat pad cum_concat_step: behind a difference that stops at 0",
    extend_shortened,
    lambda s: [
        np.concatenate([s.x[:-2], s.memory]),
        np.concatenate([s.memory, s.x[:-2]]),
        pad_time(s.x[:-2], 1, 3, 7.0),
        np.concatenate([s.x[:-2], [s.vector]]),
    ],
)
case(
    "concat_features split",
    lambda d: [
        sl.concat_features(d.x, d.logits, d.vector, allow_broadcast=True),
        sl.split(d.x, axis=FEATURE, out_dims=[ONE, FEATURE - 1]),
    ],
    lambda s: [np.hstack([s.x, s.logits, np.broadcast_to(s.vector, s.x.shape)]), s.x[:, :1], s.x[:, 1:]],
)
case(
    "pad",
    lambda d: [
        sl.pad(d.x, axes=[d.time, FEATURE], padding=[(1, 2), (0, 1)], value=7.0),
        sl.pad(d.x, axes=[d.time], padding=[(d.other, d.amount)]),
        sl.pad(d.x, axes=[d.time], padding=[(0, 1)], value=d.vector),
    ],
    lambda s: [
        np.pad(s.x, [(1, 2), (0, 1)], constant_values=7.0),
        pad_time(s.x, len(s.memory), s.amount),
        np.concatenate([s.x, [s.vector]]),
    ],
)
case(
    "pad: with the sequence's own values",
    lambda d: [sl.pad(d.x, axes=[d.time], padding=[(1, 2)], mode=m) for m in ("reflect", "replicate", "circular")],
    lambda s: [pad_time(s.x, 1, 2, mode=mode) for mode in ("reflect", "edge", "wrap")],
    min_length=1,
)
case(
    "shift_right shift_left reverse_sequence",
    lambda d: [
        sl.shift_right(d.labels, axis=d.time, pad_value=d.amount),
        *(op(d.x, axis=d.time, pad_value=7.0, amount=2) for op in (sl.shift_right, sl.shift_left)),
        *(sl.reverse_sequence(d.x, axis=axis) for axis in (d.time, FEATURE)),
    ],
    lambda s: [
        pad_time(s.labels, 1, 0, s.amount)[:-1],
        pad_time(s.x, 2, 0, 7.0)[:-2],
        pad_time(s.x, 0, 2, 7.0)[2:],
        s.x[::-1],
        s.x[:, ::-1],
    ],
)
