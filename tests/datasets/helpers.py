import numpy as np

from seqloom_datasets import CachedDataset2, DatasetSeq, init_dataset


def read(spec, epoch=1, **options):
    """An epoch as a list of dicts, with the tag under "tag"."""
    dataset = init_dataset(spec)
    dataset.init_seq_order(epoch=epoch)
    seqs = dataset.iter_seqs(**options)
    return [{"tag": seq.seq_tag, **{key: value.tolist() for key, value in seq.features.items()}} for seq in seqs]


def column(spec, key="data", epoch=1, **options):
    return [row[key] for row in read(spec, epoch, **options)]


def numbered(lengths, first=0, **options):
    """A spec whose sequence i holds the number first + i."""
    data = [{"data": np.full(length, first + index, np.int32)} for index, length in enumerate(lengths)]
    return {"class": "StaticDataset", "data": data, "output_dim": {"data": (100, 1)}, **options}


def write(path, content):
    """With exactly these line ends."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


class Stream(CachedDataset2):
    """A user's dataset that can only go forward, and does not know its length."""

    def __init__(self, seqs, **kwargs):
        super().__init__(**kwargs)
        self.seqs = seqs
        self.num_outputs = {key: (100, np.ndim(value)) for key, value in seqs[0].items()}

    def init_seq_order(self, epoch=None, seq_list=None, seq_order=None):
        super().init_seq_order(epoch=epoch, seq_list=seq_list, seq_order=seq_order)
        self.remaining = iter(self.seqs)
        return True

    def _collect_single_seq(self, seq_idx):
        seq = next(self.remaining, None)
        return None if seq is None else DatasetSeq(seq_idx, seq)
