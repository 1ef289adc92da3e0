"""The names of RETURNN that belong to torch."""
