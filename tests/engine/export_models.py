"""One-layer models to export. Each function gives the entries of a config."""

import seqloom as sl
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.models.encoder.conformer import ConformerConvSubsample, ConformerEncoder
from seqloom.models.encoder.transformer import TransformerEncoder

TIME, TARGET_TIME = sl.Dim(None, name="time"), sl.Dim(None, name="target")
FEATURES, HIDDEN, CLASSES = sl.Dim(6, name="features"), sl.Dim(8, name="hidden"), sl.Dim(7, name="classes")
FRAMES = {"dims": [sl.batch_dim, TIME, FEATURES], "dtype": "float32"}
LABELS = {"dims": [sl.batch_dim, TIME], "sparse_dim": CLASSES}
TARGETS = {"dims": [sl.batch_dim, TARGET_TIME], "sparse_dim": CLASSES}


def entries(get_model, step, **extern_data):
    def forward_step(model, extern_data):
        for key, output in step(model, extern_data).items():
            output.mark_as_output(key)

    return {"get_model": get_model, "forward_step": forward_step, "extern_data": extern_data}


def make_conformer():
    subsampling = ConformerConvSubsample(
        FEATURES, out_dims=[sl.Dim(3), sl.Dim(2)], filter_sizes=[(3, 3)] * 2, pool_sizes=[(2, 2)], strides=[1, (3, 1)]
    )
    options = {"ff_dim": 12, "num_heads": 2, "conv_kernel_size": 4}
    return ConformerEncoder(FEATURES, HIDDEN, num_layers=1, input_layer=subsampling, **options)


def conformer():
    def step(model, inputs):
        return {"output": model(inputs["data"], in_spatial_dim=TIME)[0]}

    return entries(make_conformer, step, data=FRAMES, classes=TARGETS)


def recognizer():
    """From the waveform to labels, whose number depends on the values."""

    def step(model, inputs):
        options = {"in_spatial_dim": TIME, "out_dim": FEATURES, "sampling_rate": 8000}
        features, frames = sl.audio.log_mel_filterbank_from_raw(inputs["data"], **options)
        encoded, frames = model(features, in_spatial_dim=frames)
        labels, _ = sl.ctc_greedy_decode(encoded, in_spatial_dim=frames, blank_index=0)
        return {"features": features, "log_probs": sl.log_softmax(encoded, axis=HIDDEN), "labels": labels}

    return entries(make_conformer, step, data={"dims": [sl.batch_dim, TIME], "dtype": "float32"})


def transformer():
    def get_model():
        model, options = sl.Module(), {"num_layers": 1, "num_heads": 2}
        model.encoder = TransformerEncoder(CLASSES, HIDDEN, **options)
        model.decoder = TransformerDecoder(HIDDEN, CLASSES, HIDDEN, **options)
        return model

    def step(model, inputs):
        encoded, decoder = model.encoder(inputs["data"], spatial_dim=TIME), model.decoder
        state = decoder.default_initial_state(batch_dims=[sl.batch_dim])
        encoder = decoder.transform_encoder(encoded, axis=TIME)
        logits, _ = decoder(inputs["classes"], spatial_dim=TARGET_TIME, state=state, encoder=encoder)
        return {"encoded": encoded, "logits": logits}

    return entries(get_model, step, data=LABELS, classes=TARGETS)


def rotary_lm():
    def get_model():
        attention = {"self_att": sl.build_dict(sl.RotaryPosCausalSelfAttention, with_bias=False)}
        options = {"num_layers": 1, "num_heads": 2, "pos_enc": None, "norm": sl.RMSNorm, "layer_opts": attention}
        return TransformerDecoder(None, CLASSES, HIDDEN, **options)

    def step(model, inputs):
        state = model.default_initial_state(batch_dims=[sl.batch_dim])
        return {"output": model(inputs["data"], spatial_dim=TIME, state=state)[0]}

    return entries(get_model, step, data=LABELS)


def lstm():
    """It runs in both directions, and its output has the key of its input."""

    def step(model, inputs):
        state = model.default_initial_state(batch_dims=[sl.batch_dim])
        backwards, state = model(sl.reverse_sequence(inputs["data"], axis=TIME), state=state, spatial_dim=TIME)
        forwards, state = model(inputs["data"], state=state, spatial_dim=TIME)
        return {"data": forwards + sl.reverse_sequence(backwards, axis=TIME), "cell": state.c}

    return entries(lambda: sl.LSTM(FEATURES, HIDDEN), step, data=FRAMES, classes=TARGETS)


def assorted_ops():
    def step(model, inputs):
        x, window = inputs["data"], sl.Dim(3)
        energy = sl.reduce_sum(x, axis=FEATURES)
        padded, (longer,) = sl.pad(x, axes=[TIME], padding=[(1, 2)], mode="replicate")
        windows, _ = sl.window(energy, spatial_dim=TIME, window_dim=window, stride=2)
        return {
            "pooled": sl.reduce_mean(x, axis=TIME) + sl.reduce_max(padded, axis=longer),
            "attended": sl.reduce_sum(sl.softmax(energy, axis=TIME) * sl.gelu(x), axis=TIME),
            "joined": sl.concat((energy, TIME), (energy * 2.0, TIME))[0],
            "windows": windows,
            "sums": sl.cumsum(energy, spatial_dim=TIME),
            "best": sl.top_k(x, axis=FEATURES, k=2)[1],
            "sorted": sl.sort(energy, axis=TIME)[0],
            "positive": sl.masked_select(x, mask=energy > 0, dims=[TIME])[0],
            "counts": sl.scatter(energy, indices=sl.reduce_argmax(x, axis=FEATURES), indices_dim=TIME),
            "phase": (sl.range_over_dim(TIME) - TIME.get_size_tensor()) // 3 % 4,
            "valid": sl.pool1d(x, mode="avg", pool_size=4, strides=2, padding="valid", in_spatial_dim=TIME)[0],
            "stretched": model(x, in_spatial_dim=TIME)[0],
        }

    return entries(lambda: sl.TransposedConv1d(FEATURES, HIDDEN, 3, strides=2, padding="same"), step, data=FRAMES)
