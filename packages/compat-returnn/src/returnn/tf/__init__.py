"""Of RETURNN's TensorFlow code, only the dims that configs with a network dict import."""

import sys

NO_TENSORFLOW_CODE = (
    "seqloom runs network dicts without TensorFlow code of RETURNN's or of the config's own. "
    "Remove that import, and the functions and layers that need it."
)


class _MissingSubmodules:
    """The last of Python's module finders. It finds nothing, but says why."""

    @staticmethod
    def find_spec(path: str, *_: object) -> None:
        if path.startswith(f"{__name__}."):
            # With `name` set, `from package import module` would replace this message by its own.
            raise ModuleNotFoundError(f"There is no {path}: {NO_TENSORFLOW_CODE}")


sys.meta_path.append(_MissingSubmodules)
