"""The longer algorithms that are written with primitives: defaults of fused kernels, and the lattices of some ops."""
