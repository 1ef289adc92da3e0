"""A JAX backend for seqloom. Nothing is imported here, so that listing the backends does not import JAX."""
