"""The Conformer encoder in two parts, so that something can come between its input stage and its layers."""

from collections.abc import Callable, MutableMapping
from typing import Any

from seqloom.models.encoder.base import ISeqFramewiseEncoder
from seqloom.models.encoder.conformer import ConformerEncoderLayer
from seqloom.models.encoder.subsampling import ConformerConvSubsample, InputStage
from seqloom.models.parts import DEFAULT_MODEL_DIM, Block, make_layers
from seqloom.nn.arguments import as_dim
from seqloom.nn.containers import Sequential
from seqloom.tensor import Dim, Tensor
from seqloom.util import NotSpecified

__all__ = ["ConformerConvSubsample", "ConformerEncoderLayer", "ConformerEncoderV2", "ConformerFrontend"]


class ConformerFrontend(InputStage):
    """``input_layer``, a projection to ``out_dim`` unless that is its dim already, the scale and dropout."""

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim | int = DEFAULT_MODEL_DIM,
        *,
        input_layer: Any,
        input_embedding_scale: float = 1.0,
        input_dropout: float = 0.1,
    ) -> None:
        super().__init__(in_dim, as_dim(out_dim, "model"), input_layer, input_embedding_scale, input_dropout)

    def __call__(self, source: Tensor, *, in_spatial_dim: Dim) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., time, out_dim]``, and return that time dim."""
        x, time = self._embed(source, in_spatial_dim)
        return self._drop(x, rate=self.input_dropout), time


class ConformerEncoderV2(Block, ISeqFramewiseEncoder):
    """The layers of a ``ConformerEncoder``, with its options. ``ConformerFrontend`` is what comes before them."""

    def __init__(
        self,
        out_dim: Dim | int = DEFAULT_MODEL_DIM,
        *,
        num_layers: int,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: Any = NotSpecified,
        conv_norm: Any = NotSpecified,
        num_heads: int | Dim = 4,
        att_dropout: float = 0.1,
        encoder_layer: Any = None,
        encoder_layer_opts: dict[str, Any] | None = None,
        sequential: Callable[..., Any] = Sequential,
    ) -> None:
        super().__init__(as_dim(out_dim, "model"), dropout)
        options = {"out_dim": self.out_dim, "ff_dim": ff_dim, "ff_activation": ff_activation, "dropout": dropout}
        options |= {"conv_kernel_size": conv_kernel_size, "conv_norm": conv_norm}
        options |= {"num_heads": num_heads, "att_dropout": att_dropout}
        layer = encoder_layer or ConformerEncoderLayer
        self.layers = make_layers(layer, encoder_layer_opts, num_layers, sequential, **options)

    def __call__(
        self, x: Tensor, *, spatial_dim: Dim, collected_outputs: MutableMapping[str, Tensor] | None = None
    ) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        encoded: Tensor = self.layers(x, spatial_dim=spatial_dim, collected_outputs=collected_outputs)
        return encoded
