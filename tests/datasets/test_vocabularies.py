import collections
import gzip
import os
import pickle

import pytest

from seqloom.errors import ConfigError, DataError
from seqloom_datasets import BytePairEncoding, SamplingBytePairEncoding, Utf8ByteTargets, Vocabulary
from tests.datasets.helpers import column, write
from tests.datasets.scenarios import FIXTURES, WORDS
from tests.saving import as_saved

SUBWORDS = ["UNK", "a", "b", "c", "a@@", "b@@", "c@@", "ab", "ab@@", "abc", "bc", "$x", "{", "}"]


def pieces(vocab, text):
    return vocab.get_seq_labels(vocab.get_seq(text))


@pytest.mark.parametrize("text", ["UNK\na\u2028b\n#\n", "{\n'UNK': 0,\n'a\u2028b': 1,  # why\n\n\"#\": 2,\n}\n"])
def test_files_as_people_save_them(tmp_path, text):
    for content in as_saved(text):
        assert Vocabulary(write(tmp_path / "v.txt", content)).labels == ["UNK", "a\u2028b", "#"]
    assert Vocabulary(write(tmp_path / "v.gz", gzip.compress(text.encode()))).num_labels == 3


def test_a_line_number_is_an_id(tmp_path):
    with pytest.warns(UserWarning, match="line 2 is blank"):
        vocab = Vocabulary(write(tmp_path / "v.txt", "{\n\n \n\n' \t\n   \n"), unknown_label=None)
    assert vocab.labels == ["{", "", " ", "", "'"]


def test_labels_with_counts_are_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="Each line of .* ends in a number, as 'a 12' does"):
        assert Vocabulary(write(tmp_path / "v.txt", "a 12\nb\t-3.5\n"), unknown_label=None).labels == [
            "a 12",
            "b\t-3.5",
        ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "labels", [["{", "}", "a"], ["{NOISE}", "a"], ["{:", "a"], ["#", "{", "'a'"], ["a 1", "a 2"], ["1", "2"]]
)
def test_odd_labels_are_still_a_list(tmp_path, labels):
    assert Vocabulary(write(tmp_path / "v.txt", "\n".join(labels)), unknown_label=None).labels == labels


@pytest.mark.parametrize(
    "content", ["{'eos_label': ['a']}", "{'control_symbols': 'a'}", "{'control_symbols': {'a': 0.5}}"]
)
def test_bad_special_symbols_are_named(tmp_path, content):
    with pytest.raises(DataError, match=r"special, line 1: .*(eos_label|control_symbols)"):
        Vocabulary(labels=["UNK", "a"], special_symbols_via_file=write(tmp_path / "special", content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("UNK\na\nb\na\n", "line 4: the label 'a' is there twice"),
        ("{'UNK': 0,\n'UNK': 1}", "line 2: the label 'UNK' is there twice"),
        ("{'UNK': 0, 'a': 2}", "no label has the id 1"),
        ("{'UNK': 0, 'a': '1'}", "line 1: expected a label and an id"),
        ("{'UNK': 0,\n'a': len('x')}", "line 2: .*found 'len'"),
        ("{'UNK': 0, 'a'", "truncated"),
        ("{UNK: 0}", "found 'UNK'"),
        ("# Ids\n{\n0: 'UNK'}", "line 3: expected a label and an id"),
        ("\n", "is empty"),
        ("UNK\nnée\n".encode("latin-1"), "is not UTF-8"),
        ("UNK\na\n".encode("utf-16"), "is not UTF-8"),
        ("a\nb\n", "Set unknown_label"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    with pytest.raises(DataError, match=f"v.txt.*{message}"):
        Vocabulary(write(tmp_path / "v.txt", content))


def test_pickles_hold_plain_containers_only(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert Vocabulary(write(tmp_path / "v.pkl", pickle.dumps(collections.OrderedDict(a=1, UNK=0)))).labels == [
        "UNK",
        "a",
    ]
    for content in (pickle.dumps({"UNK": Trap()}), pickle.dumps({"UNK": 0})[:-3], pickle.dumps(["UNK"])):
        with pytest.raises(DataError, match=r"v\.pkl"):
            Vocabulary(write(tmp_path / "v.pkl", content))
    assert not (tmp_path / "ran").exists()


def test_special_labels(tmp_path):
    special = write(
        tmp_path / "special.py", "{'unknown_label': '?', 'bos_label': 'a', 'user_defined_symbols': {'u': 'b'}}"
    )
    vocab = Vocabulary(
        labels=["a", "b", "?"], special_symbols_via_file=special, eos_label=1, pad_label=-1, seq_postfix=[1]
    )
    assert (vocab.unknown_label_id, vocab.bos_label_id, vocab.eos_label_id, vocab.pad_label_id) == (2, 0, 1, None)
    assert vocab.user_defined_symbol_ids == {"u": 1}
    assert vocab.get_seq(" a\tz ") == [0, 2, 1]
    assert (vocab.label_to_id("z", None), vocab.id_to_label(3, "none"), vocab.to_id(None, allow_none=True)) == (
        None,
        "none",
        None,
    )
    with pytest.raises(KeyError, match=r"^The id -1 is not in"):
        vocab.get_seq_labels([-1])


def test_the_class_follows_from_the_labels_or_options():
    assert Vocabulary.create_vocab_from_labels(["a", " ", "b"]).get_seq("b a") == [2, 1, 0]
    assert Vocabulary.create_vocab_from_labels(["aa", "b"]).get_seq("b aa") == [1, 0]
    in_bytes = Vocabulary.create_vocab_from_labels(Utf8ByteTargets().labels, seq_postfix=[0])
    assert in_bytes.get_seq("é") == [0xC3, 0xA9, 0]
    assert in_bytes.get_seq_labels([0xC3, 0xA9, 0xC3]) == "é\ufffd"
    with pytest.raises(ConfigError, match="Did you mean 'SentencePieces'"):
        Vocabulary.create_vocab(**{"class": "SentencePiece"})
    with pytest.raises(ConfigError, match="Did you mean 'eos_label'"):
        Vocabulary.create_vocab(labels=["UNK"], eos_lable=0)


@pytest.mark.parametrize("codes", ["#version: 0.2\na b\nab c</w>\nb c</w>\nc a\n", "a b\nab c\nabc </w>\nb c\nc a\n"])
def test_byte_pair_encoding(tmp_path, codes):
    labels = write(tmp_path / "v.txt", "\n".join(SUBWORDS))
    for content in as_saved(codes):
        vocab = Vocabulary.create_vocab(vocab_file=labels, bpe_file=write(tmp_path / "codes.txt", content))
        assert pieces(vocab, "abcabc bc az") == "ab@@ c@@ abc bc a@@ UNK"
        assert pieces(vocab, "cab") == ("c@@ a@@ b" if "0.2" in codes else "c@@ ab")
        assert pieces(vocab, "$x { abcc } abcc") == "$x { UNK } ab@@ c@@ c"
    with pytest.raises(DataError, match=r"codes\.txt, line 2"):
        BytePairEncoding(labels, write(tmp_path / "codes.txt", "a b\nabc\n"))


def test_sampled_splits(tmp_path):
    labels = write(tmp_path / "v.txt", "\n".join(SUBWORDS))
    assert pieces(SamplingBytePairEncoding(labels, 0), "abc abab az") == "abc ab@@ ab UNK"
    assert pieces(SamplingBytePairEncoding(labels, 1), "abc") == "a@@ b@@ c"
    vocab = SamplingBytePairEncoding(labels, 0.5)
    assert {pieces(vocab, "abc") for _ in range(99)} == {"abc", "ab@@ c", "a@@ bc", "a@@ b@@ c"}
    # "_ab" is the longest start, but leads nowhere.
    prefixed = write(tmp_path / "v.txt", "UNK\n_ab\n_a\nbc\n")
    assert pieces(SamplingBytePairEncoding(prefixed, 0, word_prefix_symbol="_"), "abc ab") == "_a bc _ab"


def test_decoding_gives_the_text_back(tmp_path):
    prefixed = write(tmp_path / "v.txt", "UNK\n_ab\n_a\nbc\n")
    for vocab in (
        SamplingBytePairEncoding(prefixed, 0, word_prefix_symbol="_", seq_postfix=[3]),
        Utf8ByteTargets(seq_postfix=[0]),
        Vocabulary.create_vocab_from_labels("abc "),
    ):
        assert vocab.decode(vocab.get_seq("abc ab")) == "abc ab"
    vocab = Vocabulary(labels=["UNK", "<s>", "a@@", "b"], bos_label="<s>", pad_label="UNK")
    assert vocab.decode([1, 2, 3, 0, 2]) == "ab UNK a"


@pytest.fixture(scope="module")
def tokenizer_folder(tmp_path_factory):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.train_from_iterator(WORDS, trainers.BpeTrainer(special_tokens=["<unk>", "</s>"], show_progress=False))
    folder = tmp_path_factory.mktemp("tokenizer")
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>", eos_token="</s>").save_pretrained(folder)
    return folder


def test_hugging_face_tokenizer(tokenizer_folder):
    options = {"huggingface_repo_dir": tokenizer_folder, "map_bos_to_eos": True, "text_preprocessing": str.lower}
    vocab = Vocabulary.create_vocab(**{"class": "HuggingFaceTokenizer"}, **options)
    assert [vocab.labels[index] for index in vocab.get_seq("Low WIDER")] == ["▁low", "▁wider"]
    assert (vocab.unknown_label, vocab.bos_label_id, vocab.eos_label_id) == ("<unk>", 1, 1)
    assert pieces(vocab, "slower") == "slower"


@pytest.mark.parametrize("kind", ["SamplingBytePairEncoding", "SentencePieces", "HuggingFaceTokenizer"])
def test_sampling_is_seeded_by_epoch_and_corpus_index(tmp_path, tokenizer_folder, kind):
    text, options = {
        "SamplingBytePairEncoding": (
            "abc",
            {"vocab_file": write(tmp_path / "v", "\n".join(SUBWORDS)), "breadth_prob": 0.5},
        ),
        "SentencePieces": ("lower", {"model_file": FIXTURES / "datasets/pieces.model", "enable_sampling": True}),
        "HuggingFaceTokenizer": ("lower", {"huggingface_repo_dir": tokenizer_folder, "bpe_dropout": 0.5}),
    }[kind]
    vocab = Vocabulary.create_vocab(**{"class": kind}, **options)
    spec = {
        "class": "LmDataset",
        "corpus_file": write(tmp_path / "text", (f"{text} " * 9 + "\n") * 6),
        "orth_vocab": vocab,
    }
    first = column(spec)
    assert len(set(map(tuple, first))) > 3
    spellings = {"".join(vocab.labels[index] for index in ids).replace("@@", "").replace("▁", "") for ids in first}
    assert spellings == {text * 9}
    assert {vocab.decode(ids) for ids in first} == {" ".join([text] * 9)}
    assert column(spec | {"seq_ordering": "reverse"}, num_workers=2) == first[::-1]
    assert column(spec, epoch=2) != first
    assert column(spec | {"fixed_random_seed": 1}, epoch=2) == column(spec | {"fixed_random_seed": 1})


def test_a_file_that_is_no_sentencepiece_model(tmp_path):
    for content in ("", "text"):
        with pytest.raises(DataError, match=r"bad\.model"):
            Vocabulary.create_vocab(**{"class": "SentencePieces", "model_file": write(tmp_path / "bad.model", content)})
