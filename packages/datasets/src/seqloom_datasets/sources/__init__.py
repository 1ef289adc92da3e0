"""Datasets that read files or generate their sequences."""
