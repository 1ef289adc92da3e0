"""Losses, and what else compares a model's output with targets: alignments and the edit distance."""
