"""The fused kernels that take more than a few lines. ``backend.py`` chooses among them."""
