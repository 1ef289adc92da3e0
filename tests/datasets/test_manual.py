import numpy as np
import soundfile

from tests.datasets.helpers import column, write
from tests.manual import run_examples


def test_the_examples_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", np.sin(np.arange(8000)) / 2, 8000)
    write(tmp_path / "train.csv", "audio,text\na.wav,Hi\n")
    (tmp_path / "features").mkdir()
    np.save("features/a.npy", [[1.5, 2.5]])
    page = run_examples("docs/datasets.md")

    batch = page["batch"]
    assert (batch.data["data"].shape, batch.data["classes"].tolist()) == ((1, 101, 40), [list(b"Hi")])
    assert sorted(column(page["train"])) == [[0], [0, 1], [0, 1, 2]]
    assert column(page["dev"]) == [[[1.5, 2.5]]]
    ramps = column(page["ramps"])
    assert [np.round(ramp).tolist() for ramp in ramps] == [list(range(length)) for length in range(1, 6)]
    assert ramps == column(page["ramps"], num_workers=2) != column(page["ramps"], epoch=2)
    assert column({"class": "Countdowns"}) == [[2, 1], [3, 2, 1]]
    for shifted, plain in zip(column(page["shifted"]), column(page["train"]), strict=True):
        assert set(np.subtract(shifted, plain)) == {shifted[0]} <= set(range(1, 10))
