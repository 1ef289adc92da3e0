"""Reading and writing RETURNN's HDF5 format."""

from seqloom_datasets.hdf.dataset import HDFDataset
from seqloom_datasets.hdf.writers import HDFDatasetWriter, SimpleHDFWriter

__all__ = ["HDFDataset", "HDFDatasetWriter", "SimpleHDFWriter"]
