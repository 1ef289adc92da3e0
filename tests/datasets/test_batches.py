"""Batches against a plain restatement of the rules, from datasets of each kind of access."""

import itertools
import json

import numpy as np
import pytest

from seqloom.errors import ArgumentError, ConfigError, DataError
from seqloom_datasets import Batching, EpochBatches, FromListDataset, StaticDataset, collate, init_dataset
from tests.datasets.helpers import Stream, numbered
from tests.datasets.scenarios import FIXTURES

RNG = np.random.RandomState(0)
SEQS = [
    {"data": RNG.randn(n, 2).astype("f4"), "classes": RNG.randint(1, 9, RNG.randint(0, 7)), "speaker": np.array(n % 3)}
    for n in RNG.randint(0, 30, 41)
]
KINDS = {
    "known lengths": {"class": "StaticDataset", "data": SEQS},
    "random access": {"class": "MapDatasetWrapper", "map_dataset": FromListDataset(SEQS)},
    "stream": {"class": Stream, "seqs": SEQS},
}
RULES = [
    {"batch_size": 60},
    {"batch_size": 20, "max_seqs": 3},
    {"batch_size": {"classes": 12}, "max_seqs": -1},
    {"max_seqs": 5, "min_seq_length": 2, "max_seq_length": {"data": 20}},
    {"batch_size": 30, "chunking": ({"data": 8}, {"data": 5}), "min_chunk_size": 3},
    {},
]
REORDERING = [{"batch_size": 50, "shuffle_batches": 4}, {"buckets": [(5, 4), (15, 3), (25, 2)], "shuffle_batches": 2}]


@pytest.fixture(params=KINDS)
def dataset(request):
    return init_dataset(KINDS[request.param])


def by_hand(numbered_seqs, batch_size=None, max_seqs=-1, min_seq_length=0, max_seq_length=None, **chunk_options):
    pieces = []
    for number, seq in numbered_seqs:
        data, classes = seq["data"].tolist(), seq["classes"].tolist()
        if min(len(data), len(classes)) < min_seq_length or (max_seq_length and len(data) > max_seq_length["data"]):
            continue
        chunks = [data[start : start + 8] for start in range(0, len(data), 5) if len(data) - start >= 3]
        pieces += [
            {"tag": f"seq-{number}", "data": x, "classes": classes} for x in (chunks if chunk_options else [data])
        ]
    limits = batch_size if isinstance(batch_size, dict) else dict.fromkeys(["data", "classes"], batch_size or 1e9)
    batches = [[]]
    for piece in pieces:
        joint = [*batches[-1], piece]
        too_large = any(len(joint) * max(len(p[key]) for p in joint) > limit for key, limit in limits.items())
        if batches[-1] and (too_large or len(batches[-1]) == max_seqs):
            batches.append([])
        batches[-1].append(piece)
    return batches


def unpadded(batch):
    for key, lengths in batch.lengths.items():
        assert lengths.dtype == np.int32
        assert batch.data[key].shape[1] == lengths.max()
        assert not any(row[length:].any() for row, length in zip(batch.data[key], lengths, strict=True))
    return [
        {"tag": tag, **{key: batch.data[key][row, : n[row]].tolist() for key, n in batch.lengths.items()}}
        for row, tag in enumerate(batch.tags)
    ]


def run(dataset, rules, **options):
    return [(b.index, b.complete_frac, unpadded(b)) for b in EpochBatches(dataset, Batching(**rules), **options)]


@pytest.mark.parametrize("rules", RULES)
def test_batches_follow_the_rules(dataset, rules):
    indices, shares, batches = zip(*run(dataset, rules), strict=True)
    assert list(batches) == by_hand(enumerate(SEQS), **rules)
    assert list(indices) == list(range(len(batches)))
    assert shares[-1] == 1
    if not isinstance(dataset, Stream):
        assert list(shares[:-1]) == [(int(batch[-1]["tag"][4:]) + 1) / len(SEQS) for batch in batches[:-1]]


@pytest.mark.parametrize("rules", [RULES[1], RULES[4], *REORDERING])
def test_workers_change_nothing(dataset, rules):
    assert run(dataset, rules) == run(dataset, rules, num_workers=1) == run(dataset, rules, num_workers=3)


@pytest.mark.parametrize("rules", [RULES[3], RULES[4], *REORDERING])
@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2}])
def test_an_epoch_starts_at_any_batch(dataset, rules, ranks):
    whole = run(dataset, rules, **ranks)
    for batch in list(EpochBatches(dataset, Batching(**rules), **ranks)):
        rest, stored = whole[batch.index + 1 :], json.loads(json.dumps(batch.cursor))
        assert run(dataset, rules, start=stored, **ranks) == rest
        assert run(dataset, rules, start=batch.index + 1, **ranks) == rest


@pytest.mark.parametrize("kind", ["known lengths", "random access"])
def test_starting_late_reads_no_earlier_sequence(kind, monkeypatch):
    dataset, batching, seen = init_dataset(KINDS[kind]), Batching(max_seqs=10), []
    cursor = list(EpochBatches(dataset, batching))[2].cursor
    original = dataset.read_corpus_seq
    monkeypatch.setattr(dataset, "read_corpus_seq", lambda index: seen.append(index) or original(index))
    list(EpochBatches(dataset, batching, start=3 if kind == "known lengths" else cursor))
    assert seen == list(range(30, 41))


def test_ranks_take_turns(dataset):
    for rank in range(3):
        batches = [batch for _, _, batch in run(dataset, RULES[0], rank=rank, world_size=3)]
        assert batches == by_hand(list(enumerate(SEQS))[rank::3], **RULES[0])


def test_a_rank_may_get_nothing_and_a_sharded_dataset_is_not_cut_again():
    assert run(init_dataset(numbered([1])), {}, rank=1, world_size=2) == []
    sharded = init_dataset(numbered([1] * 4, _num_shards=2, _shard_index=1))
    assert next(EpochBatches(sharded, Batching(), rank=1, world_size=2)).tags == ["seq-2", "seq-3"]


def test_shuffling_reorders_whole_batches_by_seed_and_epoch(dataset):
    plain = [batch for _, _, batch in run(dataset, {"batch_size": 50})]
    orders = []
    for options in [{}, {"seed": 1}, {"epoch": 2}]:
        _, shares, batches = zip(*run(dataset, REORDERING[0], **options), strict=True)
        orders.append(tuple(plain.index(batch) for batch in batches))
        assert sorted(orders[-1]) == list(range(len(plain)))
        assert [share for share in shares if share] == sorted(share for share in shares if share)
    assert len({*orders, tuple(range(len(plain)))}) == 4


def test_buckets(dataset):
    batches = [[len(p["data"]) for p in batch] for _, _, batch in run(dataset, {"buckets": [(15, 3), (5, 4)]})]
    for least, most, size in [(0, 5, 4), (6, 15, 3)]:
        lengths = [len(seq["data"]) for seq in SEQS if least <= len(seq["data"]) <= most]
        wanted = [lengths[start : start + size] for start in range(0, len(lengths), size)]
        assert [batch for batch in batches if least <= batch[0] <= most] == wanted
    assert max(map(max, batches)) <= 15


def test_limits_may_be_functions(dataset):
    def max_seqs(*, epoch, seq_idx, epoch_continuous):
        assert epoch_continuous in (None, epoch - 1 + (seq_idx + 1) / 41)
        return epoch if seq_idx < 4 else 30

    assert [len(batch) for batch in EpochBatches(dataset, Batching(max_seqs=max_seqs), epoch=2)] == [2, 2, 30, 7]


def test_the_batches_of_a_returnn_training():
    dataset = init_dataset(FIXTURES / "hdf/frames.hdf", {"seq_ordering": "laplace:.4", "partition_epoch": 2})
    batches = EpochBatches(dataset, Batching(batch_size=24, max_seqs=3), epoch=2)
    assert batches.num_batches == 4
    assert [[int(tag[4:]) for tag in batch.tags] for batch in batches] == [[0, 15], [14, 9], [12], [8, 11, 5]]


def test_keys_that_are_not_delivered_still_count(dataset):
    batches = list(EpochBatches(dataset, Batching(batch_size=60), keys=["speaker", "absent"]))
    assert [len(batch) for batch in batches] == [len(batch) for batch in by_hand(enumerate(SEQS), 60)]
    assert batches[0].data.keys() == {"speaker"}
    assert np.concatenate([batch.data["speaker"] for batch in batches]).tolist() == [seq["speaker"] for seq in SEQS]


@pytest.mark.parametrize("chunking", ["3:2", (3, 2), [3, 2]])
def test_forms_of_chunking(chunking):
    batch = next(
        EpochBatches(
            init_dataset({"class": StaticDataset, "data": [{"x": np.arange(1, 6)}]}), Batching(chunking=chunking)
        )
    )
    assert batch.data["x"].tolist() == [[1, 2, 3], [3, 4, 5], [5, 0, 0]]


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ({"min_seq_length": 99}, DataError, "No sequence .* is left .* min_seq_length=99"),
        ({"chunking": 4}, DataError, "sequence 'seq-0' gives different numbers of chunks"),
        (
            {"max_seq_length": {"clases": 5}},
            ConfigError,
            "max_seq_length names the key 'clases'.*Did you mean 'classes'",
        ),
        ({"chunking": "big"}, ConfigError, "chunking"),
        ({"buckets": [10, 20]}, ConfigError, "buckets must be pairs"),
        ({"buckets": [(10, 0)]}, ConfigError, "buckets must be pairs"),
        ({"max_seqs": {"data": 3}}, ConfigError, "max_seqs must be one number"),
        ({"batch_size": "100"}, ConfigError, "batch_size must be a number"),
    ],
)
def test_mistakes_are_named(dataset, rules, error, message):
    with pytest.raises(error, match=message):
        run(dataset, rules, num_workers=1)


def test_collate_pads_every_axis():
    seqs = [{"x": np.ones((1, 2), int), "y": np.array([]), "s": np.array("a")}]
    seqs += [{"x": np.full((2, 1), 2), "y": np.array([7]), "s": np.array("bcd")}]
    batch = collate(seqs, ["first", "second"])
    assert {key: value.tolist() for key, value in batch.data.items()} == {
        "x": [[[1, 1], [0, 0]], [[2, 0], [2, 0]]],
        "y": [[0], [7]],
        "s": ["a", "bcd"],
    }
    assert batch.data["y"].dtype.kind == "i"
    for first, second in itertools.permutations([{"x": np.ones(2)}, {"x": np.ones((2, 2))}, {"z": np.ones(2)}], 2):
        with pytest.raises(DataError, match="'second'"):
            collate([first, second], ["first", "second"])


def test_an_epoch_cannot_start_before_its_first_batch(dataset):
    with pytest.raises(ArgumentError, match="start must be"):
        run(dataset, {"max_seqs": 4}, start=-1)


def test_arguments_that_would_be_ignored_or_fail_later_are_named(dataset):
    with pytest.raises(ConfigError, match="shuffle_batches of Batching must be an int from 1 up, not True"):
        Batching(shuffle_batches=True)
    with pytest.raises(ArgumentError, match="init_dataset makes one of a spec"):
        EpochBatches({"class": "Task12AXDataset", "num_seqs": 1}, Batching())
    with pytest.raises(ArgumentError, match="has no epoch -1"):
        run(dataset, {}, epoch=-1)


def test_without_an_epoch_the_dataset_keeps_its_order():
    dataset = init_dataset(numbered([1, 1, 1]))
    dataset.init_seq_order(epoch=4, seq_order=[2, 0])
    with EpochBatches(dataset, Batching(), epoch=None) as batches:
        assert [batch.data["data"].tolist() for batch in batches] == [[[2], [0]]]
    assert dataset.epoch == 4
