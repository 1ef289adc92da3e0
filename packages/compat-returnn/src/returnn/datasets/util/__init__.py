"""Helpers of datasets."""
