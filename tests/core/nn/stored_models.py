"""The models of ``tests/fixtures/models``: running each on its stored inputs, against its stored outputs."""

from pathlib import Path

import numpy as np

import seqloom as sl
from tests.core.nn.support import assert_close, sizes, time_dim, values

FOLDER = Path(__file__).parents[2] / "fixtures" / "models"
NAMES = ["conformer", "transformer_decoder", "rotary_lm", "lstm"]


def assert_stored_outputs(name, model):
    stored, batch = np.load(FOLDER / f"{name}.npz"), sl.Dim(3, name="batch")

    def sequences(key, lengths, *features, **options):
        time = time_dim(stored[lengths], batch, key)
        return sl.convert_to_tensor(stored[key], dims=[batch, time, *features], **options), time

    def compare(key, result, *time):
        dims = [batch, *time]
        assert_close(values(result.copy_masked(0), *dims, *result.remaining_dims(dims)), stored[key], 1e-5)

    if name == "conformer":
        (x, time), collected = sequences("x", "x_lens", model.in_dim), {}
        compare("subsampled", *model.input_layer(x, in_spatial_dim=time))
        y, time = model(x, in_spatial_dim=time, collected_outputs=collected)
        assert sizes(time) == stored["y_lens"].tolist()
        compare("layer0", collected["0"], time)
        compare("y", y, time)
    elif name == "lstm":
        x, time = sequences("x", "x_lens", model.in_dim)
        y, state = model(x, state=model.default_initial_state(batch_dims=[batch]), spatial_dim=time)
        compare("y", y, time)
        compare("h", state.h)
        compare("c", state.c)
    else:
        (tokens, time), encoder = sequences("tokens", "token_lens", sparse_dim=model.vocab_dim), None
        if model.encoder_dim is not None:
            memory, frames = sequences("encoder", "encoder_lens", model.encoder_dim)
            encoder = model.transform_encoder(memory, axis=frames)
        state = model.default_initial_state(batch_dims=[batch])
        compare("logits", model(tokens, spatial_dim=time, state=state, encoder=encoder)[0], time)
