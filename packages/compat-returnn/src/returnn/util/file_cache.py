"""Local copies of files."""

from seqloom_datasets.file_cache import CachedFile, FileCache

__all__ = ["CachedFile", "FileCache"]
