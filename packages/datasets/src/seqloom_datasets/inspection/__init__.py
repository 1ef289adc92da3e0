"""Statistics of a dataset, and their text for ``seqloom data``."""
