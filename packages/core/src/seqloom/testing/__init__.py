"""Tests for backends and for models.

A backend's author runs the conformance suite with ``pytest --pyargs seqloom.testing --backend NAME``. A model's author
calls the two functions here, which do not need pytest.
"""

from seqloom.testing.models import assert_same_alone_as_in_batch, assert_same_on_all_backends

__all__ = ["assert_same_alone_as_in_batch", "assert_same_on_all_backends"]
