"""Where the outputs of forwarding go."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqloom import TensorDict


class ForwardCallback:
    """Override what you need. As it is, it drops the outputs."""

    def init(self, *, model: Any) -> None:
        """Called first, with the model as ``get_model`` returned it."""

    def process_seq(self, *, seq_tag: str, outputs: "TensorDict") -> None:
        """Called for each sequence. The outputs hold NumPy arrays without batch axis and padding."""

    def finish(self) -> None:
        """Called last, unless forwarding failed."""
