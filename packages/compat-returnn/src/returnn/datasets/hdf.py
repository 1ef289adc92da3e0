"""HDF files."""

from seqloom_datasets import HDFDataset, HDFDatasetWriter, SimpleHDFWriter

__all__ = ["HDFDataset", "HDFDatasetWriter", "SimpleHDFWriter"]
