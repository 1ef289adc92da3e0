"""The stages of an ``UpdateRule`` between the summed gradients and the optimizer: noise, clipping and the norm."""

import tensorflow as tf

from seqloom.backend import Array
from seqloom.training import UpdateRule


def treat_gradients(
    rule: UpdateRule, gradients: list[Array], earlier: list[Array], seed: Array
) -> tuple[list[Array], Array | None]:
    """The changed gradients, and the rule's norm. ``earlier`` is their part from before the last batch, or empty."""
    length = None
    if rule.gradient_clip_global_norm and rule.gradient_clip_raw_norm:
        length = _joint_norm([x - y for x, y in zip(gradients, earlier, strict=True)] if earlier else gradients, 2)
    if rule.gradient_noise:
        draw = tf.random.stateless_truncated_normal
        gradients = [x + draw(x.shape, [seed, i], 0, rule.gradient_noise, x.dtype) for i, x in enumerate(gradients)]
    if rule.gradient_clip:
        gradients = [tf.clip_by_value(x, -rule.gradient_clip, rule.gradient_clip) for x in gradients]
    if rule.gradient_clip_norm:
        gradients = [tf.clip_by_norm(x, rule.gradient_clip_norm) for x in gradients]
    norm = _joint_norm(gradients, rule.norm_order) if rule.norm_order else None
    if rule.gradient_clip_global_norm:
        if length is None:
            length = norm if norm is not None and rule.norm_order == 2 else _joint_norm(gradients, 2)
        factor = tf.minimum(rule.gradient_clip_global_norm / (length + 1e-6), 1)
        gradients = [x * tf.cast(factor, x.dtype) for x in gradients]
    if rule.gradient_nan_inf_filter:
        gradients = [tf.where(tf.math.is_finite(x), x, tf.zeros_like(x)) for x in gradients]
    return gradients, norm


def _joint_norm(arrays: list[Array], order: float) -> Array:
    if order == 2:  # tf.norm is ten ops for each array, which takes seconds to trace.
        return tf.sqrt(2 * tf.add_n([tf.cast(tf.nn.l2_loss(x), tf.float64) for x in arrays]))
    return tf.norm([tf.cast(tf.norm(tf.reshape(x, [-1]), order), tf.float64) for x in arrays], order)
