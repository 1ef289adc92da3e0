"""The optimizers: making one from a config's entry, and its state in a file."""
