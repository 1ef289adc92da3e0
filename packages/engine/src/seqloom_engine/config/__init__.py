"""Configs: running their files, and checking their options."""
