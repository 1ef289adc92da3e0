"""Modules: objects that hold parameters. Their attribute names become the keys of a checkpoint."""
