"""The dataset protocol."""

from seqloom import TensorDict
from seqloom_datasets import Dataset, DatasetSeq, init_dataset
from seqloom_datasets.keys import convert_data_dims

__all__ = ["Dataset", "DatasetSeq", "TensorDict", "convert_data_dims", "init_dataset"]
