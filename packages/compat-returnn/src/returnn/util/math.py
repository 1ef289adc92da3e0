"""Integer arithmetic."""

__all__ = ["ceil_div", "next_power_of_two"]


def ceil_div(a: int, b: int) -> int:
    """``a / b``, rounded up."""
    return -(-a // b)


def next_power_of_two(n: int) -> int:
    """The smallest power of two that is at least ``n``."""
    return 1 << max(int(n) - 1, 0).bit_length()
