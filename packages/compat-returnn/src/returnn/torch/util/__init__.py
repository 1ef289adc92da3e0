"""Utilities for torch."""
