"""Random streams as functions of the position in the run, so that no generator has to be saved."""

import hashlib
import random
import struct

import numpy as np


def model_seed(epoch: int, step: int, random_seed: int) -> int:
    """The seed of the initial weights. It is RETURNN's, so a ``torch.nn`` model starts alike there."""
    return (193939 * epoch + 19937 * step + 27644437 * random_seed + 479001599) % 2**31


def derive_seed(*numbers: int) -> int:
    """A seed below 2**32 that changes wholly with any of the numbers."""
    return int.from_bytes(hashlib.sha256(struct.pack(f">{len(numbers)}q", *numbers)).digest()[:4], "big")


def seed_host(seed: int) -> None:
    """Seed the generators that a config's own Python code draws from. The trainer seeds its framework."""
    random.seed(seed)
    np.random.seed(seed)
