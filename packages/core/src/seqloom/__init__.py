"""Sequence models with named dims, written once for every backend."""
