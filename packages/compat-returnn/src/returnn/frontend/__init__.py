"""``returnn.frontend`` is seqloom's own interface."""

from seqloom import *  # noqa: F403
