"""Datasets, vocabularies and batching for seqloom."""
