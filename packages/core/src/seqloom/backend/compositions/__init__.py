"""The longer default implementations of fused kernels, written with primitives."""
