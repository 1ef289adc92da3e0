"""Plain NumPy versions of what the longer ops compute, for one sequence."""

import itertools

import numpy as np


def logsumexp(x, axis):
    return np.logaddexp.reduce(x, axis, initial=-np.inf)


def log_softmax(x, axis):
    return x - np.expand_dims(logsumexp(x, axis), axis)


def softmax(x, axis):
    return np.exp(log_softmax(x, axis))


def mean(x, axis=0):
    return x.sum(axis) / max(x.shape[axis], 1)


def pad_time(x, before, after, value=0.0, mode="constant"):
    options = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x, [(before, after)] + [(0, 0)] * (x.ndim - 1), mode, **options)


def fit(x, length):
    """Cut to that length, or fill up with zeros."""
    return pad_time(x, 0, length)[:length]


def windows(x, size, stride=1, before=0, after=0, value=0.0):
    """``[windows, size, ...]``, over ``x`` with margins."""
    x = pad_time(x, before, after, value)
    return np.array([x[i : i + size] for i in range(0, len(x) - size + 1, stride)]).reshape(-1, size, *x.shape[1:])


def transposed_conv(x, weight, stride, start, length):
    """``[out, length]`` from ``x [time, in]`` and ``weight [in, out, size]``."""
    size = weight.shape[2]
    y = np.zeros((weight.shape[1], (len(x) + 2) * stride + 2 * size))
    for i, frame in enumerate(x):
        y[:, i * stride : i * stride + size] += np.einsum("i,iok->ok", frame, weight)
    return y[:, start : start + max(length, 0)]


def stft(x, step, needed, window, fft_length):
    """``[frequencies, frames]``, by the sum that defines the transform."""
    count = len(range(0, len(x) - needed + 1, step))
    frames = windows(x, len(window), step, after=len(window))[:count] * window
    return np.exp(-2j * np.pi * np.outer(range(fft_length // 2 + 1), range(len(window))) / fft_length) @ frames.T


def hann(length):
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)


def mel_filters(bins, count, rate, fft_length, low, high):
    """``[bins, count]``."""
    mels = np.linspace(*(1125 * np.log(1 + hertz / 700) for hertz in (low, high)), count + 2)
    corners = 700 * (np.exp(mels / 1125) - 1) * fft_length / rate
    return np.array([np.interp(range(bins), corners[j : j + 3], [0, 1, 0]) for j in range(count)]).T


def binned(x, labels, bins, combine, empty):
    """``[bins, ...]``."""
    return np.array([combine(x[labels == i]) if i in labels else np.full(x.shape[1:], empty) for i in range(bins)])


def collapse(path, blank, label_loop=True):
    """The labels of a CTC path."""
    return [label for label in ([k for k, _ in itertools.groupby(path)] if label_loop else path) if label != blank]


def ctc_paths(logits, targets, blank, label_loop=True):
    """The log-probability of each path that gives the targets, by trying them all."""
    log_probs, paths = log_softmax(logits, 1), itertools.product({*targets, blank}, repeat=len(logits))
    fitting = (path for path in paths if collapse(path, blank, label_loop) == list(targets))
    return {path: sum(frame[label] for frame, label in zip(log_probs, path, strict=True)) for path in fitting}


def ctc_durations(path, blank):
    durations = [0]
    for label, run in itertools.groupby(path):
        if label == blank:
            durations[-1] = len(list(run))
        else:
            durations += [len(list(run)), 0]
    return durations


def edit_distance(a, b):
    if not len(a) or not len(b):
        return len(a) + len(b)
    return min(edit_distance(a[1:], b) + 1, edit_distance(a, b[1:]) + 1, edit_distance(a[1:], b[1:]) + (a[0] != b[0]))
