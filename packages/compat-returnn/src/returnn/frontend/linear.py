"""Linear layers and embeddings."""

from seqloom import Embedding, Linear

__all__ = ["Embedding", "Linear"]
