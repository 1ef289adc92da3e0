"""Libraries that only some features need."""

import importlib
from typing import Any

from seqloom.errors import MissingLibraryError


def require(feature: str, *modules: str) -> Any:
    """Import the modules and return the first, or say what ``feature`` lacks.

    The message names the libraries and not one of our extras, since our own packages are on no index.
    """
    imported, missing, cause = [], [], None
    for module in modules:
        try:
            imported.append(importlib.import_module(module))
        except ModuleNotFoundError as error:
            missing.append(module.partition(".")[0])
            cause = error
    if missing:
        raise MissingLibraryError(
            f"{feature} needs {' and '.join(missing)}. To install that: pip install {' '.join(missing)}"
        ) from cause
    return imported[0]
