"""How long a tensor may trust that its padding is zero.

Views share their memory, and tensors their dims, so a tensor cannot tell by itself whether its padding was written to,
or has grown. It notes the ``generation`` in which it was masked, and whatever could do either starts a new one.
"""

generation = 1


def distrust() -> None:
    """Make every tensor that exists now mask its padding again when an op needs that."""
    global generation
    generation += 1
