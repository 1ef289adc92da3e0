"""Branches and loops that depend on the data, and the states that they carry."""
