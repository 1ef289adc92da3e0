"""Where the outputs of forwarding go."""

from typing import TYPE_CHECKING, Any

from seqloom.errors import ConfigError
from seqloom_engine.config.functions import by_keywords

if TYPE_CHECKING:
    from seqloom import TensorDict


class ForwardCallback:
    """Takes the outputs of forwarding. Override what you need; as it is, it drops them."""

    def init(self, *, model: Any) -> None:
        """Called first, with the model as ``get_model`` returned it."""

    def process_seq(self, *, seq_tag: str, outputs: "TensorDict") -> None:
        """Called for each sequence. The outputs hold NumPy arrays without batch axis and padding."""

    def finish(self) -> None:
        """Called last, unless forwarding failed."""


def as_callback(given: Any) -> ForwardCallback:
    """The callback that the option ``forward_callback`` is, or makes."""
    is_maker = callable(given) and (isinstance(given, type) or not hasattr(given, "process_seq"))
    callback: ForwardCallback = by_keywords("forward_callback", given, ())() if is_maker else given
    if not hasattr(callback, "process_seq"):
        raise ConfigError(
            f"forward_callback must be a ForwardCallback, or a function that returns one, not {callback!r:.100}."
        )
    return callback
