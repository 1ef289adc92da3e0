"""Decoding, resampling and perturbing one recording."""

import io

import numpy as np
import pytest
import soundfile

from seqloom.errors import ConfigError, DataError
from seqloom_datasets import ExtractAudioFeatures, init_dataset
from tests.datasets.helpers import column, write

NOISE = np.random.RandomState(0).uniform(-0.5, 0.5, 40_000)
ONLY = {"rnd_scale_lower": 1, "rnd_zoom_switch": 0, "rnd_stretch_switch": 0, "rnd_pitch_switch": 0}


def tone(rate, hertz=440):
    """One second."""
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 2


def encoded(kind, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, NOISE, 16000, subtype, format=kind)
    return file.getvalue()


def raw(**options):
    return ExtractAudioFeatures(features="raw", peak_normalization=False, **options)


def count_samples(content):
    return len(raw().get_audio_features_from_raw_bytes(io.BytesIO(content)))


@pytest.mark.parametrize("form", [["WAV"], ["WAVEX", "FLOAT"], ["FLAC"], ["OGG", "VORBIS"], ["OGG", "OPUS"]], ids=str)
def test_a_truncated_file_is_refused(tmp_path, form):
    whole = encoded(*form)
    assert count_samples(whole) == len(NOISE)
    manifest = write(tmp_path / "m.csv", "audio\nclip\n")
    for size in (len(whole) // 2, len(whole) - 200):
        write(tmp_path / "clip", whole[:size])
        with pytest.raises(DataError, match=r"line 2 \(clip\): the audio (is truncated|cannot be decoded)"):
            column(manifest)


def test_files_that_are_odd_but_whole_are_read():
    wav, size = encoded("WAV"), 2 * len(NOISE)
    for announced in (0xFFFFFFFF, 0x7FFFF000, size + 44):  # From a pipe, or with the header counted in.
        assert count_samples(wav[:40] + announced.to_bytes(4, "little") + wav[44:]) == len(NOISE)
    assert count_samples(encoded("OGG") + b"TAG OggS".ljust(128)) == len(NOISE)


def test_recordings_of_mixed_rates_are_resampled(tmp_path):
    rates = (8000, 16000, 44100)
    for rate in rates:
        soundfile.write(tmp_path / f"{rate}.wav", np.stack([1.5 * tone(rate), tone(rate) / 2], 1), rate, "FLOAT")
    audio = {"features": "raw", "sample_rate": 16000, "num_channels": 1, "peak_normalization": False}
    path = write(tmp_path / "m.csv", "audio\n" + "".join(f"{rate}.wav\n" for rate in rates))
    found = np.array(column({"class": "ManifestDataset", "path": path, "audio": audio | {"resample": True}}))
    assert found.shape == (3, 16000, 1)
    assert np.abs(found[..., 0] - tone(16000))[:, 400:-400].max() < 1e-4
    with pytest.raises(DataError, match=r"has 8000 Hz, but sample_rate is 16000.*resample=True"):
        column({"class": "ManifestDataset", "path": path, "audio": audio})


def test_resampling_removes_what_the_new_rate_cannot_hold():
    samples = raw(sample_rate=8000, resample=True).get_audio_features(tone(16000, hertz=6000), 16000)
    assert np.abs(samples[400:-400]).max() < 1e-4


def test_frames_are_counted_at_the_new_rate():
    extractor = ExtractAudioFeatures(features="log_mel_filterbank", sample_rate=16000, resample=True)
    found, expected = (extractor.get_audio_features(tone(rate), rate)[5:-5] for rate in (22050, 16000))
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.slow  # librosa compiles its functions when it is first used.
@pytest.mark.parametrize(
    ("change", "seconds", "hertz"),
    [
        ({"rnd_stretch_switch": 1, "rnd_stretch_lower": 2, "rnd_stretch_upper": 2}, 0.5, 440),
        ({"rnd_pitch_switch": 1, "rnd_pitch_lower": 12, "rnd_pitch_upper": 12}, 1, 880),
    ],
    ids=["tempo", "pitch"],
)
def test_tempo_and_pitch_change_independently(change, seconds, hertz):
    samples = raw(random_permute=ONLY | change).get_audio_features(tone(16000), 16000)[:, 0]
    assert len(samples) == 16000 * seconds
    assert np.abs(np.fft.rfft(samples)).argmax() / seconds == pytest.approx(hertz, abs=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audio": {"features": "f0"}}, "features 'f0' are not supported"),
        ({"targets_post_process": "lowercase, english_cleaners"}, "'english_cleaners'.* is not supported"),
        ({"audio": {"resample": True}}, "resample needs a sample_rate"),
        ({"audio": {"join_frames": 1.5}}, "join_frames of audio must be an int from 1 up, not 1.5"),
    ],
)
def test_options_that_cannot_work_are_named(options, message):
    with pytest.raises(ConfigError, match=message):
        init_dataset({"class": "ManifestDataset", "path": "unread.csv", **options})
