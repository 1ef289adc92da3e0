"""What a recurrent module carries from one call to the next."""

from typing import Any

from seqloom.tensor import Tensor


class State(dict[str, Any]):
    """A dict whose entries are also attributes. A single tensor becomes the entry "state"."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if len(args) == 1 and isinstance(args[0], Tensor):
            args = ({"state": args[0]},)
        super().__init__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"this {type(self).__name__} has no {name!r}, only {list(self)}.")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value
