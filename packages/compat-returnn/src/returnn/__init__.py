"""RETURNN's import paths and command line, on seqloom."""
