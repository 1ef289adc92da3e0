"""Generated data."""

from seqloom_datasets import DummyDataset, DummyGenericDataset, StaticDataset, Task12AXDataset

__all__ = ["DummyDataset", "DummyGenericDataset", "StaticDataset", "Task12AXDataset"]
