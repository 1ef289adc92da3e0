"""A dict for ``collected_outputs=`` that keeps only what is wanted."""

import fnmatch
from collections.abc import Sequence
from typing import Any


class CollectOutputsDict(dict[str, Any]):
    """Drops entries whose keys match none of the glob patterns, so that their tensors can be freed::

        outputs = CollectOutputsDict(allowed_key_patterns=["5", "11"])
        encoder(features, in_spatial_dim=time, collected_outputs=outputs)

    Without patterns it keeps everything.
    """

    allowed_key_patterns: Sequence[str] | None = None

    def __init__(self, *args: Any, allowed_key_patterns: Sequence[str] | None = None, **kwargs: Any):
        super().__init__()
        self.allowed_key_patterns = allowed_key_patterns
        self.update(*args, **kwargs)

    def is_key_allowed(self, key: str) -> bool:
        """Whether an entry with this key is kept."""
        patterns = self.allowed_key_patterns
        return patterns is None or any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)

    def __setitem__(self, key: str, value: Any) -> None:
        if self.is_key_allowed(key):
            super().__setitem__(key, value)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """As for a dict, except that a key which is not allowed is not added."""
        return super().setdefault(key, default) if self.is_key_allowed(key) else default

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add those of the entries that are allowed."""
        for key, value in dict(*args, **kwargs).items():
            self[key] = value
