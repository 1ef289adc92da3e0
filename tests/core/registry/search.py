"""The searches."""

from tests.core.registry import exempt

exempt("They have no gradients, and tests/core/search checks them with NaN in the padding and alone.", "search")
