import gzip
import json
import sys
import zipfile

import numpy as np
import pytest
import soundfile

from seqloom.errors import ConfigError, DataError
from seqloom_datasets import init_dataset
from seqloom_datasets.audio import ExtractAudioFeatures
from tests.datasets.helpers import column, read, write
from tests.datasets.scenarios import sound, write_zip
from tests.saving import as_saved

SAMPLES = np.array([0.25, -0.5, 0.125] * 100)
VOCAB = {"labels": ["one", "two,", '"three"'], "unknown_label": None}
TEXTS = {"a": "one", "b": "two, one"}
INDEX = "[\n{'file': 'x.flac', 'text': 'one', 'duration': 0.1},\n]\n"


def oggzip(path, audio=None, **options):
    return {
        "class": "OggZipDataset",
        "path": path,
        "audio": {"features": "raw", **(audio or {})},
        "targets": VOCAB,
        **options,
    }


def zip_of(tmp_path, index=INDEX, audio=None):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("set.txt", index)
        archive.writestr("set/x.flac", sound(SAMPLES) if audio is None else audio)
    return tmp_path / "set.zip"


def test_all_keys_and_any_way_of_saving_the_index(tmp_path):
    expected = {
        "tag": "x.flac",
        "data": (SAMPLES[:, None] * 2).tolist(),
        "classes": [0],
        "raw": "one",
        "orth": list(b"one"),
    }
    for index in as_saved(INDEX):
        assert read(oggzip(zip_of(tmp_path, index))) == [expected]
    assert read(oggzip(zip_of(tmp_path)) | {"audio": None, "targets": None})[0].keys() == {"tag", "raw", "orth"}


def test_vorbis(tmp_path):
    tone = np.sin(np.arange(4000) / 5)
    soundfile.write(tmp_path / "x.ogg", tone / 2, 8000)
    (data,) = column(oggzip(zip_of(tmp_path, audio=(tmp_path / "x.ogg").read_bytes()), {"peak_normalization": False}))
    assert np.abs(np.ravel(data) - tone / 2).mean() < 0.02


def test_other_places_for_the_content(tmp_path):
    expected = read(oggzip(write_zip(tmp_path / "set.zip", TEXTS)))
    with zipfile.ZipFile(tmp_path / "set.zip") as archive:
        archive.extractall(tmp_path)
    assert read(oggzip(tmp_path / "set")) == expected
    index = write(tmp_path / "set.txt.gz", gzip.compress((tmp_path / "set.txt").read_bytes().replace(b"two, ", b"")))
    assert column(oggzip([tmp_path / "set.zip", index]), "raw") == ["one", "one"]
    (tmp_path / "link.zip").symlink_to(tmp_path / "set.zip")
    assert read(oggzip(tmp_path / "link.zip", resolve_symlink_for_name=True)) == expected
    assert read(oggzip(tmp_path / "link.zip", content_name="set")) == expected
    with pytest.raises(DataError, match=r"link\.zip has no index.*content_name='set'"):
        read(oggzip(tmp_path / "link.zip"))


def test_augmentation_is_seeded_by_epoch_and_corpus_index(tmp_path):
    def add_noise(*, audio, sample_rate, random_state):
        return audio + random_state.uniform()

    permute = {"rnd_zoom_switch": 1, "rnd_stretch_switch": 0, "rnd_pitch_switch": 0}
    plain = oggzip(write_zip(tmp_path / "set.zip", TEXTS))
    for audio in ({"pre_process": add_noise}, {"random_permute": permute}):
        spec = oggzip(plain["path"], audio)
        assert column(plain) != column(spec) != column(spec, epoch=2)
        assert column(spec | {"seq_ordering": "reverse"}, num_workers=2) == column(spec)[::-1]
    for changed, original in zip(column(spec), column(plain), strict=True):
        assert 0.9 < len(changed) / len(original) < 1.1


def test_functions_channels_and_statistics(tmp_path):
    def frames(*, audio, num_feature_filters, gain, **_):
        return audio.reshape(-1, num_feature_filters) * gain

    extract = ExtractAudioFeatures(
        features=frames,
        num_feature_filters=3,
        feature_options={"gain": 4},
        norm_mean=write(tmp_path / "mean.txt", "\ufeff1\r\n2\r\n3\r\n"),
        norm_std_dev=2,
        post_process=lambda features, seq_name: features[: len(seq_name)],
    )
    assert extract.get_audio_features(SAMPLES, 8000, "x").tolist() == [[0.5, -3, -1]]
    stereo = np.array([[1.0, 0.0], [0.5, 0.5]])
    assert (
        ExtractAudioFeatures(features="raw", num_channels=2).get_audio_features(stereo, 8000).tolist()
        == stereo.tolist()
    )
    assert ExtractAudioFeatures(features="raw", num_channels=1).get_audio_features(stereo, 8000).tolist() == [[1], [1]]
    silence = ExtractAudioFeatures(with_delta=True).get_audio_features(np.zeros(100), 8000)
    assert silence.shape == (2, 80)
    assert np.isfinite(silence).all()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"audio": b"not audio"}, "sequence 'x.flac': the audio cannot be decoded"),
        ({"audio": sound(SAMPLES, 16000)}, "sequence 'x.flac': the audio has 16000 Hz, but sample_rate is 8000"),
        ({"audio": sound(np.ones((9, 2)) / 2)}, "sequence 'x.flac': the audio has 2 channels"),
        ({"index": INDEX.replace("'one'", "'nine'")}, "sequence 'x.flac': 'nine' is not in"),
        ({"index": INDEX.replace("x.flac", "y.flac")}, "line 2: the zip has no file 'set/y.flac'"),
        ({"index": INDEX.replace("0.1", "None")}, "line 2: the entry needs its 'duration'"),
        ({"index": INDEX.replace("'text'", "'orth'")}, "line 2: the entry needs a string as 'text'"),
        ({"index": INDEX.replace("0.1", "print(1)")}, "line 2: .*not run as code"),
        ({"index": "[]"}, "is empty"),
    ],
    ids=range(9),
)
def test_bad_content_is_named(tmp_path, contents, message):
    with pytest.raises(DataError, match=f"set.zip.*{message}"):
        read(oggzip(zip_of(tmp_path, **contents), {"sample_rate": 8000}))


def test_damaged_zips_are_named(tmp_path):
    path = zip_of(tmp_path)
    whole = path.read_bytes()
    with pytest.raises(DataError, match=r"set\.zip, sequence 'x\.flac': .*checksum"):
        read(oggzip(write(path, whole.replace(b"fLaC", b"FLAC"))))
    with pytest.raises(DataError, match=r"set\.zip cannot be read, and may be truncated"):
        read(oggzip(write(path, whole[:-30])))


def test_bad_options_are_named(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match=r"audio has no option 'sampling_rate'. Did you mean 'sample_rate'"):
        init_dataset(oggzip(zip_of(tmp_path), {"sampling_rate": 8000}))
    with pytest.raises(ConfigError, match="Did you mean 'mfcc'"):
        init_dataset(oggzip(zip_of(tmp_path), {"features": "mfccs"}))
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(ImportError, match="pip install soundfile"):
        init_dataset(oggzip(zip_of(tmp_path)))


@pytest.fixture
def manifest(tmp_path):
    write(tmp_path / "long.flac", sound(SAMPLES))
    write(tmp_path / "short.flac", sound(SAMPLES[:30]))
    return lambda name, content, **options: {
        "class": "ManifestDataset",
        "path": write(tmp_path / name, content),
        "targets": VOCAB,
        "seq_ordering": "sorted",
        **options,
    }


ROWS = [{"audio_filepath": "long.flac", "text": "two, one"}, {"audio_filepath": "short.flac", "text": '"three"'}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.jsonl", "".join(json.dumps(row) + "\n\n" for row in ROWS)),
        ("m.csv", 'audio,text,duration\nlong.flac,"two, one",1.5\n\n,,\nshort.flac,"""three""",\n'),
        ("m.csv", '\n"Text"; File Name\ntwo, one; long.flac\n"""three""";short.flac\n'),
        ("m.tsv", 'votes\tpath\tsentence\n1\tlong.flac\ttwo, one\n2\tshort.flac\t"three"\n'),
        ("m.tsv", '"path"\t"text"\n"long.flac"\t"two,\tone"\n"short.flac"\t"""three"""\n'),
        ("m.csv", 'path|text\nlong.flac|two, one\npath|text\nshort.flac|"""three"""\n'),
        ("m.csv", '"path";text\nlong.flac;two, one\n\ufeff"path";text\nshort.flac;"""three"""\n'),
        ("m.csv", 'path;text;;\nlong.flac;two, one;;\nshort.flac;"""three"""\n'),
        ("m.csv", 'path;text\nlong.flac;two, one;\nshort.flac;"""three""";\n'),
    ],
    ids=["jsonl", "empty rows", "spaces", "bare tsv", "quoted tsv", "joined", "joined BOMs", "no titles", "last cell"],
)
def test_manifests(manifest, name, text):
    for content in as_saved(text):
        rows = [(row["tag"], len(row["data"]), row["classes"]) for row in read(manifest(name, content))]
        assert rows == [("short.flac", 30, [2]), ("long.flac", 300, [1, 0])]


def test_a_manifest_with_other_columns(manifest, tmp_path):
    options = {"audio_column": "Clip", "tag_column": "n", "targets": None, "audio_root": tmp_path.parent}
    (row,) = read(manifest("m.jsonl", json.dumps({"Clip": f"{tmp_path.name}/short.flac", "n": 7}), **options))
    assert (row["tag"], row["raw"], len(row["data"])) == ("7", "", 30)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "audio,text\nlong.flac,two, one\n", "line 2: there are 3 cells, but 2 columns"),
        ("m.csv", 'audio,text\nlong.flac,"one\nshort.flac,one\n', "line 2: .*Quotes"),
        ("m.csv", "audio,text\n\nabsent.flac,one\n", r"line 3 \(absent.flac\): the audio file .* does not exist"),
        ("m.csv", "audio,text\nm.csv,one\n", r"line 2 \(m.csv\)"),
        ("m.csv", "long.flac,one\n", "line 1: expected a header"),
        ("m.csv", "audio,words\nlong.flac,one\n", "line 2: found no text .*text_column"),
        ("m.csv", "audio;text;duration\nlong.flac;one;1,5\n", "line 2: the duration must be .* not '1,5'"),
        ("m.csv", "audio,text\n", "is empty"),
        ("m.csv", "audio,text,Text\n", "line 1: the column 'text' is there twice"),
        ("m.csv", "audio text\nlong.flac one\n", "line 1: expected a header .* got 'audio text'"),
        ("m.csv", "audio,text,id\nlong.flac,one,\nlong.flac,two, one,\n", "line 3: there are 4 cells, but 3 columns"),
        ("m.csv", "audio,text\n,one\n", "line 2: the audio path is empty"),
        pytest.param("m.csv", "audio,text\nlong.flac," + "a" * 131_073, r"line 2: .*limit \(131072\)", id="long cell"),
        ("m.tsv", "audio\ttext\nlong.flac\ttwo,\tone\n", "line 2: .*Remove the tab"),
        ("m.jsonl", '{"audio": "long.flac", "text": "one", "Text": ""}', "line 1: the column 'text' is there twice"),
        ("m.jsonl", '{"audio": "long.flac", "text": "\\ud800"}', "line 1: .* is not valid Unicode"),
        ("m.json", '[{"audio": "long.flac", "text": "one"}]', "line 1: each line must be one JSON object"),
        pytest.param("m.jsonl", "[" * 100_000, "line 1: each line must be one JSON object", id="deep"),
        ("m.jsonl", '{"audio": "long.flac", "text": "one"}\n{"audio": \n', "line 2: each line must be one JSON object"),
    ],
)
def test_bad_manifests_are_named(manifest, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read(manifest(name, content))


def test_a_field_that_the_first_row_lacks_is_still_read(manifest):
    rows = [{"audio": "short.flac"}, {"audio": "long.flac", "text": "one", "id": "second"}]
    found = read(manifest("m.jsonl", "\n".join(map(json.dumps, rows)), targets=None))
    assert [(row["tag"], row["raw"]) for row in found] == [("short.flac", ""), ("second", "one")]


def test_rows_with_an_offset_are_parts_of_a_recording(manifest, tmp_path):
    ramp = np.arange(1000) / 1024
    soundfile.write(tmp_path / "talk.wav", ramp, 1000)
    options = {"audio": {"features": "raw", "peak_normalization": False}, "targets": None}
    rows = "audio,offset,duration\ntalk.wav,0,0.3\ntalk.wav,0.5,0.1\ntalk.wav,0.8,\ntalk.wav,,0.5\n"
    found = [(row["tag"], np.ravel(row["data"]).tolist()) for row in read(manifest("m.csv", rows, **options))]
    assert found == [
        ("talk.wav@0.5", ramp[500:600].tolist()),
        ("talk.wav@0.8", ramp[800:].tolist()),
        ("talk.wav", ramp[:300].tolist()),
        ("talk.wav", ramp.tolist()),
    ]
    with pytest.raises(DataError, match=r"line 2 \(talk.wav\): the offset is 2.0 s, but the audio ends at 1.0 s"):
        read(manifest("m.csv", "audio,offset,duration\ntalk.wav,2,1\n", **options))


@pytest.mark.parametrize("name", ["m.json", "m.ndjson", "m,1.jsonl"])
def test_the_path_of_a_manifest_is_a_spec(manifest, tmp_path, name):
    manifest(name, json.dumps(ROWS[0]))
    assert column(tmp_path / name, "raw") == ["two, one"]


def test_an_index_that_replaces_none_is_refused(tmp_path):
    index = write(tmp_path / "other.txt.gz", gzip.compress(INDEX.encode()))
    with pytest.raises(ConfigError, match=r"other\.txt\.gz .* must be called set\.txt\.gz"):
        init_dataset(oggzip([zip_of(tmp_path), index]))


def test_a_subset_of_one_whole_is_everything(tmp_path):
    path = zip_of(tmp_path, INDEX.replace("},", "}, {'file': 'x.flac', 'text': 'one', 'duration': 0.2}"))
    assert [len(read(oggzip(path, fixed_random_subset=size))) for size in (1, 0.5, 1.0)] == [1, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": "words.txt"}, "A vocabulary is described by a dict .* not by 'words.txt'"),
        ({"audio": "raw"}, "audio must be a dict of options, not 'raw'"),
        ({"audio": {"norm_mean": [0, 0, 0], "with_delta": True}}, "norm_mean has 3 numbers, but a frame has 80"),
    ],
)
def test_options_of_the_wrong_form_are_named(manifest, options, message):
    with pytest.raises(ConfigError, match=message):
        read(manifest("m.jsonl", json.dumps(ROWS[0]), **options))
