"""A whole model, which uses the backend as core really does."""

import pytest

import seqloom as sl
from seqloom.testing import assert_same_alone_as_in_batch, assert_same_on_all_backends

TIME, LABELS, FEATURES = sl.Dim(None, name="time"), sl.Dim(5, name="labels"), sl.Dim(4, name="features")
INPUTS = {"labels": {"dims": [sl.batch_dim, TIME], "sparse_dim": LABELS}}
LENGTHS = (5, 2)


class Tagger(sl.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = sl.Embedding(LABELS, FEATURES)
        self.attention = sl.SelfAttention(
            FEATURES, FEATURES, key_dim_total=FEATURES, value_dim_total=FEATURES, num_heads=2
        )
        self.conv = sl.Conv1d(FEATURES, FEATURES, filter_size=3, padding="same")
        self.norm = sl.LayerNorm(FEATURES)

    def __call__(self, data: sl.TensorDict) -> dict[str, sl.Tensor]:
        x = self.embedding(data["labels"])
        x, time = self.conv(x + self.attention(x, axis=TIME), in_spatial_dim=TIME)
        x = self.norm(x)
        return {"frames": x, "summary": sl.reduce_mean(x, axis=time)}


def test_a_model_gives_what_it_gives_on_numpy(backend: str) -> None:
    if backend == "numpy":
        pytest.skip("numpy is the reference")
    assert_same_on_all_backends(
        Tagger, Tagger.__call__, INPUTS, backends=["numpy", backend], lengths=LENGTHS, tolerance=1e-4
    )


def test_a_sequence_gives_the_same_alone_as_in_a_batch(backend: str, device: str) -> None:
    tolerance = 1e-4 if device == "cpu" else 2e-2
    assert_same_alone_as_in_batch(Tagger, Tagger.__call__, INPUTS, lengths=LENGTHS, tolerance=tolerance)
