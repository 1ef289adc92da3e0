"""The modules in plain NumPy, for one sequence ``[time, features]`` and the module's weights ``w``."""

import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def swish(x):
    return x * sigmoid(x)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def linear(x, w):
    return x @ w["weight"] + w.get("bias", 0)


def standardized(x, axis, eps=1e-6):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def layer_norm(x, w):
    return standardized(x, -1) * w["scale"] + w.get("bias", 0)


def rms_norm(x, w):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * w["scale"] + w.get("bias", 0)


def batch_norm(x, w):
    return (x - w["running_mean"]) / np.sqrt(w["running_variance"] + 1e-3) * w["gamma"] + w["beta"]


def conv(x, w, strides=1):
    """A "same" convolution of ``[positions..., channels]``."""
    out, per_group, *window = w["filter"].shape
    padded = np.pad(x, [*(((k - 1) // 2, k // 2) for k in window), (0, 0)])
    y = np.zeros((*x.shape[:-1], out))
    for *place, channel in np.ndindex(y.shape):
        first = channel // (out // (x.shape[-1] // per_group)) * per_group
        patch = padded[*(slice(i, i + k) for i, k in zip(place, window, strict=True)), first : first + per_group]
        y[*place, channel] = (np.moveaxis(patch, -1, 0) * w["filter"][channel]).sum()
    return y[*(slice(None, None, s) for s in np.broadcast_to(strides, len(window)))] + w.get("bias", 0)


def transposed_conv(x, w, strides):
    """Each position adds a copy of the filter. The windows leave no gaps."""
    _, out, *window = w["filter"].shape
    y = np.zeros((*((np.array(x.shape[:-1]) - 1) * strides + window), out))
    for place in np.ndindex(x.shape[:-1]):
        region = [slice(i * s, i * s + k) for i, s, k in zip(place, strides, window, strict=True)]
        y[*region] += np.einsum("i,io...->...o", x[place], w["filter"])
    return y + w.get("bias", 0)


def lstm(x, w, h, c, *, order="ifco", forget_bias=0, zoneout_c=0, zoneout_h=0, output_after_zoneout=True):
    outputs = np.zeros((len(x), len(h)))
    for t, frame in enumerate(x):
        parts = dict(
            zip(order, np.split(w["ff_weight"] @ frame + w["rec_weight"] @ h + w.get("bias", 0), 4), strict=True)
        )
        new_c = sigmoid(parts["f"] + forget_bias) * c + sigmoid(parts["i"]) * np.tanh(parts["c"])
        new_h = sigmoid(parts["o"]) * np.tanh(new_c)
        c, h = (1 - zoneout_c) * new_c + zoneout_c * c, (1 - zoneout_h) * new_h + zoneout_h * h
        outputs[t] = h if output_after_zoneout else new_h
    return outputs, h, c


def sinusoids(positions, frequencies):
    angles = np.multiply.outer(positions, frequencies)
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)


def absolute_encoding(positions, size, base=1e4):
    return sinusoids(positions, base ** (-np.arange(size // 2) / (size // 2 - 1)))


def relative_encoding(distances, size):
    return sinusoids(distances, 1e4 ** (-2 * np.arange(size // 2) / size))


def rotated(x):
    """Each pair of features of ``[time, heads, size]`` is a complex number."""
    angles = np.arange(len(x))[:, None, None] * 1e4 ** (-np.arange(0, x.shape[-1], 2) / x.shape[-1])
    turned = (x[..., ::2] + 1j * x[..., 1::2]) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], -1).reshape(x.shape)


def _attended(scores, v, w):
    merged = np.einsum("hij,jhv->ihv", np.exp(log_softmax(scores)), v).reshape(scores.shape[1], -1)
    return linear(merged, w / "proj") if w / "proj" else merged


def self_attention(x, w, *, heads=2, key_size=None, causal=False, positions=None):
    """``positions`` is None, "rotary" or "relative". The weights say which parts the last one has."""
    fused = linear(x, w / "qkv").reshape(len(x), heads, -1)
    size = key_size or fused.shape[-1] // 3
    q, k, v = np.split(fused, [size, 2 * size], -1)
    q, k = (rotated(q), rotated(k)) if positions == "rotary" else (q, k)
    scores = np.einsum("ihk,jhk->hij", q + w.get("pos_bias_u", 0), k)
    distances = np.arange(len(x)) - np.arange(len(x))[:, None]
    if positions == "relative":
        if (table := w.get("learned_pos_emb.pos_emb")) is not None:
            encoded = table[np.clip(distances + len(table) // 2, 0, len(table) - 1)]
        else:
            encoded = relative_encoding(distances, x.shape[1] if w / "linear_pos" else heads * size)
        encoded = linear(encoded, w / "linear_pos") if w / "linear_pos" else encoded
        per_head = np.broadcast_to(encoded.reshape(len(x), len(x), -1, size), (len(x), len(x), heads, size))
        scores += np.einsum("ihk,ijhk->hij", q + w.get("pos_bias_v", 0), per_head)
    return _attended(np.where(causal & (distances > 0), -np.inf, scores) / math.sqrt(size), v, w)


def cross_attention(x, memory, w, heads=2):
    q = linear(x, w / "q").reshape(len(x), heads, -1)
    k, v = np.split(linear(memory, w / "kv").reshape(len(memory), heads, -1), [q.shape[-1]], -1)
    return _attended(np.einsum("ihk,jhk->hij", q, k) / math.sqrt(q.shape[-1]), v, w)


def feed_forward(x, w, activation):
    return linear(activation(linear(x, w / "linear_ff")), w / "linear_out")


def gated(activation, gate_activation=lambda x: x):
    return lambda x: activation(np.split(x, 2, -1)[0]) * gate_activation(np.split(x, 2, -1)[1])


def transformer_layers(x, w, *, memory=None, causal):
    for layer in (w / f"layers.{i}" for i in range(9) if w / f"layers.{i}"):
        x = x + self_attention(layer_norm(x, layer / "self_att_layer_norm"), layer / "self_att", causal=causal)
        if memory is not None:
            x = x + cross_attention(layer_norm(x, layer / "cross_att_layer_norm"), memory, layer / "cross_att")
        x = x + feed_forward(layer_norm(x, layer / "ff_layer_norm"), layer / "ff", relu)
    return layer_norm(x, w / "final_layer_norm")


def embedded(labels, w, scale):
    table = w["input_embedding.weight"]
    x = table[labels] * scale + absolute_encoding(np.arange(len(labels)), table.shape[1])
    return linear(x, w / "input_embedding_proj") if w / "input_embedding_proj" else x


def _macaron(x, w, mix_frames):
    x = x + feed_forward(layer_norm(x, w / "ffn1_layer_norm"), w / "ffn1", swish) / 2
    attended = self_attention(layer_norm(x, w / "self_att_layer_norm"), w / "self_att", positions="relative")
    x = mix_frames(x, attended)
    x = x + feed_forward(layer_norm(x, w / "ffn2_layer_norm"), w / "ffn2", swish) / 2
    return layer_norm(x, w / "final_layer_norm")


def conformer_layer(x, w):
    def mix_frames(x, attended):
        x, block = x + attended, w / "conv_block"
        y = gated(lambda x: x, sigmoid)(linear(layer_norm(x, w / "conv_layer_norm"), block / "positionwise_conv1"))
        y = swish(batch_norm(conv(y, block / "depthwise_conv"), block / "norm"))
        return x + linear(y, block / "positionwise_conv2")

    return _macaron(x, w, mix_frames)


def conv_gated(x, w, gate_activation=lambda x: x):
    def gate(half):
        return gate_activation(conv(layer_norm(half, w / "norm"), w / "conv"))

    return feed_forward(x, w, lambda hidden: gated(gate)(gelu(hidden)))


def e_branchformer_layer(x, w):
    def mix_frames(x, attended):
        both = np.concatenate([attended, conv_gated(layer_norm(x, w / "cgmlp_layer_norm"), w / "cgmlp")], -1)
        return x + linear(both + conv(both, w / "merge.depthwise_conv_fusion"), w / "merge.merge_proj")

    return _macaron(x, w, mix_frames)
