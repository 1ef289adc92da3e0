"""A dict for ``collected_outputs=`` that keeps only what is wanted."""

import fnmatch
from collections.abc import Sequence
from typing import Any


class CollectOutputsDict(dict[str, Any]):
    """Drops entries whose keys match none of the glob patterns, so that their tensors can be freed."""

    allowed_key_patterns: Sequence[str] | None = None

    def __init__(self, *args: Any, allowed_key_patterns: Sequence[str] | None = None, **kwargs: Any):
        super().__init__()
        self.allowed_key_patterns = allowed_key_patterns
        self.update(*args, **kwargs)

    def is_key_allowed(self, key: str) -> bool:
        patterns = self.allowed_key_patterns
        return patterns is None or any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)

    def __setitem__(self, key: str, value: Any) -> None:
        if self.is_key_allowed(key):
            super().__setitem__(key, value)

    def setdefault(self, key: str, default: Any = None) -> Any:
        return super().setdefault(key, default) if self.is_key_allowed(key) else default

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value
