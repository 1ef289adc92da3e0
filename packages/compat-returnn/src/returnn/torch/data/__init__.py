"""Datasets as input to PyTorch's ``DataLoader``, for scripts with a training loop of their own."""
