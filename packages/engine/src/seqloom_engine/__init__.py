"""Configs, training and the seqloom command."""
