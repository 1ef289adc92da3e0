"""A layer's output as other layers and losses see it."""

import seqloom as sl
from seqloom_netdict.activations import softmax


class Value:
    """A tensor, with the logits if it comes from a softmax. Given only these, it is computed when it is first used."""

    def __init__(self, tensor: sl.Tensor | None, logits: sl.Tensor | None = None) -> None:
        self._tensor, self.logits = tensor, logits

    @property
    def tensor(self) -> sl.Tensor:
        if self._tensor is None:
            assert self.logits is not None
            self._tensor = softmax(self.logits)
        return self._tensor
