"""The CTC loss by TensorFlow's kernel, which is several times as fast as a loop in the graph."""

import tensorflow as tf

from seqloom.backend import Array


def ctc_loss(scores: Array, labels: Array, lengths: Array, label_lengths: Array, blank: int, normalize: bool) -> Array:
    """See ``Backend.ctc_loss``. There is at least one class besides the blank."""
    labels = tf.cast(labels, tf.int32)
    is_label = tf.sequence_mask(label_lengths, tf.shape(labels)[1])
    repeats = tf.math.count_nonzero(is_label[:, 1:] & tf.equal(labels[:, 1:], labels[:, :-1]), 1, dtype=tf.int32)
    # A sequence that is too short counts as one without frames, which the kernel skips without a line in the log.
    lengths = tf.where(label_lengths + repeats <= lengths, lengths, 0)
    is_frame = tf.sequence_mask(lengths, tf.shape(scores)[1])

    def over_frames(x: Array) -> Array:
        return tf.reduce_sum(tf.where(is_frame, x, 0.0), 1)

    # The kernel refuses an empty target. That has one alignment, so it gets a stand-in and is scored here.
    log_totals, is_empty = tf.reduce_logsumexp(scores, 2), tf.equal(label_lengths, 0)
    losses = _kernel(scores, tf.where(is_label, labels, 0), lengths, tf.maximum(label_lengths, 1), blank)
    losses = tf.where(is_empty, over_frames(log_totals - scores[..., blank]), losses)
    if not normalize:  # Normalising has taken the same amount from every alignment.
        losses -= over_frames(log_totals)
    return tf.where(tf.math.is_inf(losses), 0.0, losses)


def _kernel(scores: Array, labels: Array, lengths: Array, label_lengths: Array, blank: int) -> Array:
    logits = tf.transpose(scores, [1, 0, 2])
    if blank + 1 != logits.shape[2]:  # Its blank is the last class.
        logits = tf.concat([logits[..., :blank], logits[..., blank + 1 :], logits[..., blank : blank + 1]], 2)
        labels -= tf.cast(labels > blank, tf.int32)
    places = tf.where(tf.sequence_mask(label_lengths, tf.shape(labels)[1]))
    # It leaves log space for its softmax. In float32, a class that is 90 below the best would be impossible.
    losses, _ = tf.raw_ops.CTCLoss(
        inputs=tf.cast(logits, tf.float64),
        labels_indices=places,
        labels_values=tf.gather_nd(labels, places),
        sequence_length=lengths,
        ignore_longer_outputs_than_inputs=True,
    )
    return tf.cast(losses, scores.dtype)
