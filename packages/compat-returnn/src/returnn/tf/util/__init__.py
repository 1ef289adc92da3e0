"""Only the module ``data`` exists."""
