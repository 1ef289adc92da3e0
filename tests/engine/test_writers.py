"""The forward callbacks that write files, and the references that go with them."""

import gzip
import os

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ConfigError, DataError
from seqloom_datasets import HDFDataset, init_dataset
from seqloom_datasets.vocab import Vocabulary
from seqloom_engine import Engine, HDFWriter, HypothesisWriter
from seqloom_engine.cli import main
from seqloom_engine.results.references import write_references
from seqloom_engine.results.transcripts import read_transcripts
from seqloom_engine.storage.atomic import WriteError
from tests.engine.toy import static

LABELS = ["</s>", "a@@", "b", "c"]
SEQS = [[1, 2, 3], [3], [2, 1, 1, 2, 0]]


def forward(callback, step=None, seqs=SEQS, **options):
    vocab = Vocabulary(labels=LABELS, unknown_label=None, eos_label=0)
    config = {
        "backend": "numpy",
        "extern_data": {"classes": {"dims": [sl.batch_dim, sl.Dim(None)], "sparse_dim": sl.Dim(4, vocab=vocab)}},
        "get_model": sl.Module,
        "forward_step": lambda extern_data: (step or sl.Tensor.mark_as_default_output)(extern_data["classes"]),
        "forward_data": static([{"classes": np.array(seq, "int32")} for seq in seqs]),
        "max_seqs": 2,
    }
    Engine(config | options).forward(callback=callback)


def n_best(labels):
    """The labels, and with a better score the same without the first."""
    beam = sl.Dim(2, name="beam")
    skipped = sl.range_over_dim(beam)
    time = sl.Dim(sl.combine_bc(labels.dims[1].get_size_tensor(), "-", skipped), name="hypothesis")
    places = sl.combine_bc(sl.range_over_dim(time), "+", skipped)
    sl.gather(labels, indices=places, axis=labels.dims[1], clip_to_valid=True).mark_as_default_output()
    sl.expand_dim(sl.cast(skipped, "float32") - 1.5, sl.batch_dim).mark_as_output("scores")


@pytest.mark.parametrize(
    ("vocab", "texts"),
    [
        (None, ["ab c", "c", "b aab"]),
        (["x", "▁a", "b", "▁c"], ["ab c", "c", "b a abx"]),
        ({"labels": list("w@ z"), "class": "CharacterTargets"}, ["@ z", "z", "@@ w"]),
        (lambda ids: "+".join(map(str, ids)), ["1+2+3", "3", "2+1+1+2+0"]),
    ],
)
def test_hypotheses_go_through_a_vocabulary(tmp_path, vocab, texts):
    forward(HypothesisWriter(tmp_path / "new" / "hyps", vocab=vocab))
    assert (tmp_path / "new" / "hyps").read_text() == "".join(f"seq-{i}\t{text}\n" for i, text in enumerate(texts))


def test_the_best_of_an_n_best_output_and_the_whole_list(tmp_path, backend):
    writer = HypothesisWriter(tmp_path / "hyps", n_best_file=tmp_path / "n_best.gz")
    forward(writer, n_best, SEQS[:2], backend=backend, device="cpu")
    assert (tmp_path / "hyps").read_text() == "seq-0\tb c\nseq-1\t\n"
    lines = ["seq-0\t1\t-0.5\tb c", "seq-0\t2\t-1.5\tab c", "seq-1\t1\t-0.5\t", "seq-1\t2\t-1.5\tc"]
    assert gzip.decompress((tmp_path / "n_best.gz").read_bytes()).decode().splitlines() == lines


def test_the_n_best_list_of_a_search(tmp_path):
    def step(labels):
        logits = sl.log(sl.one_hot(labels) * 0.6 + 0.1)
        logits.feature_dim = labels.sparse_dim
        found = sl.search.ctc_search(logits, spatial_dim=labels.dims[1], blank_index=0, beam_size=16, n_best=5)
        found.labels.mark_as_default_output()
        found.scores.mark_as_output("scores")

    forward(HypothesisWriter(tmp_path / "hyps", vocab=LABELS, n_best_file=tmp_path / "n_best"), step, SEQS[:2])
    assert read_transcripts(tmp_path / "hyps") == {"seq-0": "ab c", "seq-1": "c"}
    rows = [line.split("\t") for line in (tmp_path / "n_best").read_text().splitlines() if line.startswith("seq-1")]
    assert {text: np.exp(float(score)) for _, _, score, text in rows} == pytest.approx(
        {"c": 0.7, "": 0.1, "a": 0.1, "b": 0.1}, rel=1e-5
    )


def test_references_among_the_outputs(tmp_path):
    def step(labels):
        n_best(labels)
        labels.mark_as_output("reference")

    forward(HypothesisWriter(tmp_path / "hyps", references_file=tmp_path / "refs"), step)
    assert read_transcripts(tmp_path / "refs") == {"seq-0": "ab c", "seq-1": "c", "seq-2": "b aab"}


def test_references_with_a_vocabulary_of_their_own(tmp_path):
    def step(labels):
        labels.mark_as_default_output()
        words = sl.Dim(4, vocab=Vocabulary(labels=["w", "x", "y", "z"], unknown_label=None))
        sl.set_sparse_dim(labels, words).mark_as_output("reference")

    forward(HypothesisWriter(tmp_path / "hyps", references_file=tmp_path / "refs"), step, SEQS[:1])
    assert read_transcripts(tmp_path / "refs") == {"seq-0": "x y z"}


def test_without_scores_the_first_is_the_best(tmp_path):
    forward(HypothesisWriter(tmp_path / "hyps", scores_key="none"), n_best, SEQS[:1])
    assert read_transcripts(tmp_path / "hyps") == {"seq-0": "ab c"}


def test_no_tag_or_text_can_break_a_line(tmp_path):
    writer = HypothesisWriter(tmp_path / "hyps")
    writer.init(model=None)
    for tag, text in {"x10": "a\tb\r\nc\u2028d", "x2": "", "x003": "", "x\t\n\x1b": "é"}.items():
        output = sl.Tensor("output", [], "string", raw_tensor=np.array(text))
        writer.process_seq(seq_tag=tag, outputs=sl.TensorDict({"output": output}))
    writer.finish()
    assert (tmp_path / "hyps").read_text("utf8") == "x2\t\nx003\t\nx10\ta b c d\nx\\t\\n\\x1b\té\n"


@pytest.mark.parametrize("writer", [HypothesisWriter, HDFWriter])
def test_a_failed_run_keeps_the_old_file_and_a_good_one_replaces_it(tmp_path, writer):
    def fail_in_the_second_batch(labels):
        labels.mark_as_default_output()
        assert len(labels.raw_tensor) == 2

    (path := tmp_path / "out").write_text("old")
    callback = writer(path)
    with pytest.raises(AssertionError):
        forward(callback, fail_in_the_second_batch)
    assert path.read_text() == "old"
    forward(callback)
    assert list(tmp_path.iterdir()) == [path]
    assert (HDFDataset([path]).get_total_num_seqs() if writer is HDFWriter else len(read_transcripts(path))) == 3


@pytest.mark.parametrize("writer", [HypothesisWriter, HDFWriter])
def test_outputs_that_cannot_be_written_are_refused_before_the_first_step(tmp_path, writer):
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {".": "a folder", "pipe": "a pipe", "file/a/b": "file is a file", "x" * 300: "too long"}.items():
        with pytest.raises(WriteError, match=cause):
            forward(writer(tmp_path / name), lambda labels: pytest.fail("It has begun."))


@pytest.mark.parametrize("writer", [HypothesisWriter, HDFWriter])
def test_a_link_is_written_through(tmp_path, writer):
    (link := tmp_path / "link").symlink_to("größe 語")
    forward(writer(link))
    assert link.is_symlink()
    assert b"seq-2" in (tmp_path / "größe 語").read_bytes()


def test_mistakes_are_named(tmp_path):
    with pytest.raises(DataError, match=r"(?s)id 3 is not in .*The output 'output' of 'seq-0'"):
        forward(HypothesisWriter(tmp_path / "out", vocab=LABELS[:3]), seqs=SEQS[:1])
    with pytest.raises(ConfigError, match="'data' is taken"):
        forward(HDFWriter(tmp_path / "out", key="data", extra_keys="data"), lambda x: x.mark_as_output("data"))
    with pytest.raises(ConfigError, match=r"no output 'outputs'.*Did you mean 'output'"):
        forward(HypothesisWriter(tmp_path / "out", key="outputs"))
    with pytest.raises(DataError, match=r"float32 values .* not labels"):
        forward(HypothesisWriter(tmp_path / "out"), lambda x: sl.one_hot(x).mark_as_default_output())
    with pytest.raises(DataError, match="rows of different lengths"):
        forward(HDFWriter(tmp_path / "out"), n_best)
    assert not list(tmp_path.iterdir())


def read_hdf(path):
    dataset = HDFDataset([path])
    dataset.init_seq_order(epoch=1)
    return dataset, {seq.seq_tag: seq.features for seq in dataset.iter_seqs()}


def test_hdf_has_time_first_and_the_extra_keys(tmp_path):
    def step(labels):
        frames = sl.one_hot(labels)
        frames.copy_transpose(frames.dims[::-1]).mark_as_output("output", shape=frames.dims[::-1])
        sl.reduce_sum(frames, axis=labels.dims[1]).mark_as_output("counts")
        labels.mark_as_output("labels")

    forward(HDFWriter(tmp_path / "out.hdf", extra_keys=["counts", "labels"]), step)
    dataset, seqs = read_hdf(tmp_path / "out.hdf")
    assert dataset.labels["labels"] == LABELS
    for i, seq in enumerate(SEQS):
        assert seqs[f"seq-{i}"]["data"].tolist() == np.eye(4)[seq].tolist()
        assert seqs[f"seq-{i}"]["counts"].tolist() == [np.bincount(seq, minlength=4).tolist()]
        assert seqs[f"seq-{i}"]["labels"].tolist() == seq


def test_hdf_takes_several_labels_for_each_frame(tmp_path):
    forward(HDFWriter(tmp_path / "out.hdf"), lambda x: sl.expand_dim(x, sl.Dim(2)).mark_as_default_output())
    assert read_hdf(tmp_path / "out.hdf")[1]["seq-0"]["data"].tolist() == [[1, 1], [2, 2], [3, 3]]


def test_hdf_stores_two_dynamic_axes_flat(tmp_path):
    def step(labels):
        padded, _ = sl.pad(labels, axes=labels.dims[1:], padding=[(0, 1)], value=1)
        sl.combine_bc(labels, "*", padded).mark_as_default_output(shape=[*labels.dims, padded.dims[1]])

    forward(HDFWriter(tmp_path / "out.hdf"), step)
    stored = read_hdf(tmp_path / "out.hdf")[1]["seq-0"]
    assert stored["data"].reshape(stored["sizes"]).tolist() == np.outer([1, 2, 3], [1, 2, 3, 1]).tolist()
    with pytest.raises(ConfigError, match="several dynamic axes"):
        forward(HDFWriter(tmp_path / "out.hdf", extra_keys=["output"]), step)


def test_references_are_decoded_like_the_configs_hypotheses(tmp_path, capsys):
    (config := tmp_path / "config.py").write_text(
        "import numpy as np\nfrom seqloom_engine import HypothesisWriter\n"
        f"dev = {{'class': 'StaticDataset', 'data': [{{'classes': np.array(seq)}} for seq in {SEQS}]}}\n"
        f"forward_data, forward_callback = 'dev', HypothesisWriter('hyps', vocab={LABELS})\n"
    )
    command = ["references", str(config), "-o", str(tmp_path / "refs")]
    assert main(command) == 0
    assert (tmp_path / "refs").read_text() == "seq-0\tab c\nseq-1\tc\nseq-2\tb aab </s>\n"
    assert main(command) == 1
    assert "pass --force" in capsys.readouterr().err
    assert main([*command, "--force", "--key", "class"]) == 1
    assert "Did you mean 'classes'?" in capsys.readouterr().err


def test_references_from_strings(tmp_path):
    assert write_references(tmp_path / "refs", init_dataset(static([{"raw": np.array("a@@ b")}])), key="raw") == 1
    assert read_transcripts(tmp_path / "refs") == {"seq-0": "a@@ b"}
