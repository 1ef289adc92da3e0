"""The PyTorch backend of seqloom."""
