"""The context of a step: whether it trains, how far training has come, and the losses and outputs it has marked."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from seqloom.backend import Array, backend_of
from seqloom.backend.dtypes import HALF_PRECISION, is_float_dtype
from seqloom.errors import DimError, RunContextError, did_you_mean
from seqloom.ops.reduce import reduce_sum
from seqloom.tensor import Dim, Tensor, TensorDict, batch_dim, cast, convert_to_tensor
from seqloom.tensor.axes import show_dims


@dataclass(eq=False)
class Loss:
    """A marked loss. With S its sum over real elements and N its normaliser, it is reported as S / N."""

    loss: Tensor
    """The values as they were marked. The other fields are the arguments of :meth:`RunCtx.mark_as_loss`."""
    name: str
    scale: float | Tensor = 1.0
    as_error: bool = False
    use_normalized_loss: bool = False
    use_flatten_frames: bool = True
    custom_inv_norm_factor: Tensor | None = None

    @functools.cached_property
    def _sum(self) -> Tensor:
        loss = self.loss
        # Otherwise a first look under no_grad, to log the loss, would take it out of the training.
        with loss.backend.recording_gradients():
            if not is_float_dtype(loss.dtype) or loss.dtype in HALF_PRECISION:
                loss = cast(loss, "float32")
            return reduce_sum(loss, axis=loss.dims)

    @functools.cached_property
    def _normaliser(self) -> int | Tensor:
        factor = self.custom_inv_norm_factor
        if factor is None:
            return self.loss.num_elements()
        if not isinstance(factor, Tensor):
            return factor
        with factor.backend.recording_gradients():
            return reduce_sum(factor, axis=factor.dims)

    def get_summed_loss(self) -> Tensor:
        """S, in float32 unless the loss is float64."""
        return self._sum

    def get_inv_norm_factor(self) -> int | Tensor:
        """N: the sum of ``custom_inv_norm_factor``, or else the number of real elements."""
        return self._normaliser

    def get_mean_loss(self) -> Tensor:
        """S / N. A batch of empty sequences gives 0, so that it does not spoil the gradients."""
        count = self._normaliser
        return self._sum / (count + cast(count == 0, count.dtype) if isinstance(count, Tensor) else count or 1)

    def get_scaled_reduced_loss(self) -> Tensor:
        """This loss's part of the objective: ``scale`` times S, or times S / N with ``use_normalized_loss``."""
        loss = self.get_mean_loss() if self.use_normalized_loss else self._sum
        return loss if not isinstance(self.scale, Tensor) and self.scale == 1 else loss * self.scale

    @property
    def _is_trained_on(self) -> bool:
        """Whether it is part of the objective."""
        return not self.as_error and (isinstance(self.scale, Tensor) or self.scale != 0)


class RunCtx:
    """The context of one call of a step function, which ``sl.get_run_ctx()`` gives."""

    stage: Literal["train_step", "forward_step"]
    """Which of the config's functions runs. Evaluation runs ``train_step`` too."""
    step: int | Tensor
    """The number of training batches before this one. Under a tracer it is a scalar tensor."""
    epoch: int | Tensor
    """The epoch, from 1 on. Under a tracer it is a scalar tensor."""
    losses: dict[str, Loss]
    """The losses that have been marked, by name."""
    outputs: TensorDict
    """The outputs that have been marked."""
    expected_outputs: TensorDict | None
    """The templates of the config's ``model_outputs``, if it has them."""

    def __init__(
        self,
        *,
        stage: Literal["train_step", "forward_step"],
        train_flag: bool = False,
        step: int | Tensor = 0,
        epoch: int | Tensor = 1,
        expected_outputs: TensorDict | None = None,
    ) -> None:
        self.stage, self.step, self.epoch, self.expected_outputs = stage, step, epoch, expected_outputs
        self.losses = {}
        self._tallies: dict[str, Tensor] = {}
        """Counts of things that deserve a warning, by the words that follow the number there."""
        self.outputs = TensorDict()
        self._train_flags: dict[Callable[..., Any] | None, bool] = {None: train_flag}

    @property
    def train_flag(self) -> bool:
        """Whether dropout and the like are active. It is false in evaluation, which also runs the training step."""
        return self._train_flags[None]

    def is_train_flag_enabled(self, *, func: Callable[..., Any] | None) -> bool:
        """The train flag for one function, such as ``sl.dropout``."""
        return self._train_flags.get(getattr(func, "__func__", func), self._train_flags[None])

    @contextmanager
    def train_flag_ctx(
        self, train_flag: bool, *, func: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None
    ) -> Iterator[None]:
        """Override the train flag inside a ``with`` block, only for ``func`` if that is given."""
        previous = self._train_flags
        functions = func if isinstance(func, Sequence) else [func]
        self._train_flags = previous | {getattr(f, "__func__", f): train_flag for f in functions}
        try:
            yield
        finally:
            self._train_flags = previous

    def get_step_tensor(self) -> Tensor:
        """``step`` as a tensor."""
        return convert_to_tensor(self.step, dtype="int64", keep_scalar_on_cpu=True)

    def get_epoch_tensor(self) -> Tensor:
        """``epoch`` as a tensor."""
        return convert_to_tensor(self.epoch, keep_scalar_on_cpu=True)

    def mark_as_loss(
        self,
        loss: Tensor | Array,
        name: str,
        *,
        dims: Sequence[Dim] | None = None,
        scale: float | Tensor | None = 1.0,
        as_error: bool = False,
        use_normalized_loss: bool = False,
        use_flatten_frames: bool = True,
        custom_inv_norm_factor: Tensor | Array | None = None,
    ) -> None:
        """Report ``loss`` under ``name``, and train on it unless ``as_error`` is set or ``scale`` is 0.

        The sum of its real elements is reported divided by their number, or by the sum of ``custom_inv_norm_factor``.
        Training minimises ``scale`` times the sum, or with ``use_normalized_loss`` times that quotient.

        Padding never counts, so ``use_flatten_frames`` changes nothing. A raw array without ``dims`` has none.
        """
        if self.stage != "train_step":
            raise RunContextError(
                f"the loss {name!r} was marked outside a training step. Mark losses in train_step, or call "
                "sl.init_train_step_run_ctx() first."
            )
        if name in self.losses:
            raise RunContextError(f"the loss {name!r} was marked twice in one step. Give each loss its own name.")
        loss = _summable(convert_to_tensor(loss, dims=dims), f"the loss {name!r}")
        factor = custom_inv_norm_factor
        self.losses[name] = Loss(
            loss,
            name,
            1.0 if scale is None else scale,
            as_error,
            use_normalized_loss,
            use_flatten_frames,
            None if factor is None else _summable(convert_to_tensor(factor), f"the normaliser of {name!r}"),
        )

    def total_loss(self) -> Tensor:
        """The objective: the sum of the losses that are trained on."""
        parts = [loss.get_scaled_reduced_loss() for loss in self.losses.values() if loss._is_trained_on]
        if not parts:
            raise RunContextError(
                "the step marked no loss to train on. Call loss.mark_as_loss(name) in train_step; errors and losses "
                "with scale 0 are only reported."
            )
        return sum(parts[1:], parts[0])

    def mark_as_output(self, tensor: Tensor | Array, name: str, *, dims: Sequence[Dim] | None = None) -> None:
        """Make ``tensor`` a result of the forward step.

        Its axis order is ``dims``, or else that of ``expected_outputs``, or else batch, time and the remaining dim. A
        raw array has the batch first.
        """
        if self.stage != "forward_step":
            raise RunContextError(f"the output {name!r} was marked in a training step. Mark outputs in forward_step.")
        if name in self.outputs:
            raise RunContextError(f"the output {name!r} was marked twice in one step. Give each its own name.")
        expected = self._expected_output(name)
        if not isinstance(tensor, Tensor):
            tensor = _wrap_raw_output(tensor, name, dims, expected)
        elif dims is not None:
            tensor = tensor.copy_transpose(dims)
        elif expected is None:
            tensor = tensor.copy_transpose(_natural_order(tensor, name))
        if expected is not None:
            tensor = _fit_to_template(tensor, expected)
        self.outputs.data[name] = tensor.copy(name)

    def mark_as_default_output(self, tensor: Tensor | Array, *, shape: Sequence[Dim] | None = None) -> None:
        """Mark the output named "output". ``shape`` is the order of its dims."""
        self.mark_as_output(tensor, "output", dims=shape)

    def check_outputs_complete(self) -> None:
        """Raise if one of the expected outputs has not been marked."""
        if missing := [name for name in self.expected_outputs or () if name not in self.outputs]:
            raise RunContextError(f"model_outputs declares {missing}, which the step did not mark as outputs.")

    def _expected_output(self, name: str) -> Tensor | None:
        expected = self.expected_outputs
        if expected is not None and name not in expected:
            raise RunContextError(
                f"the output {name!r} is not among the model_outputs {list(expected)}.{did_you_mean(name, expected)}"
            )
        return None if expected is None else expected[name]


def _summable(tensor: Tensor, role: str) -> Tensor:
    """``tensor``, if the sum of its real elements is one number."""
    for dim in tensor.layout.ragged():
        if lacking := [other for other in dim.size_dims if other not in tensor.dims]:
            raise DimError(
                f"{role} has dims {show_dims(tensor.dims)}, but without {lacking[0]} the padding of {dim} is unknown. "
                f"Mark it before reducing over {lacking[0]}, or reduce over both."
            )
    return tensor


def _wrap_raw_output(raw: Array, name: str, dims: Sequence[Dim] | None, expected: Tensor | None) -> Tensor:
    shape = backend_of(raw).shape(raw)
    if expected is not None:
        dims = dims or expected.dims
    elif dims is None:
        others = [Dim(size if isinstance(size, int) else None, name=f"{name}:axis") for size in shape[1:]]
        dims = [batch_dim, *others] if shape else []
    for dim, size in zip(dims, shape, strict=False):
        # Wrapping the array would change the batch size for the rest of the step.
        count = dim.width if dim.is_batch_dim() and dim.dyn_size is not None else None
        if isinstance(size, int) and isinstance(count, int) and size != count:
            raise DimError(
                f"the output {name!r} has the shape {shape} for the dims {show_dims(dims)}, but the batch has {count} "
                "sequences. Transpose it, or name its axes with dims=[...]."
            )
    return Tensor(name, dims, sparse_dim=None if expected is None else expected.sparse_dim, raw_tensor=raw)


def _natural_order(tensor: Tensor, name: str) -> list[Dim]:
    batch = [dim for dim in tensor.dims if dim.is_batch_dim()]
    time = [] if tensor.time_dim_axis is None else [tensor.get_time_dim_tag()]
    if not time:  # Such as a beam and the labels of its hypotheses.
        ragged = sorted((dim for dim in tensor.dims if dim.size_dims), key=lambda dim: len(dim.size_dims))
        time = ragged if len(ragged) == 2 and ragged[0] in ragged[1].size_dims else []
    rest = tensor.remaining_dims(batch + time)
    if len(rest) > 1:
        raise DimError(
            f"the output {name!r} has dims {show_dims(tensor.dims)}, which have no obvious order. Give it with "
            "mark_as_output(..., shape=[...]), or declare model_outputs."
        )
    return batch + time + rest


def _fit_to_template(tensor: Tensor, expected: Tensor) -> Tensor:
    """Transpose to the template's order. Dynamic dims of the template that the tensor lacks get its sizes."""
    spare = [dim for dim in tensor.dims if dim not in expected.dims]
    order = []
    for dim in expected.dims:
        fitting = [dim] if dim in tensor.dims else [own for own in spare if own.dimension == dim.dimension]
        if fitting and fitting[0] in spare:
            spare.remove(fitting[0])
            if dim.is_dynamic() and dim._lengths() is None:
                dim.copy_from(fitting[0])
        order += fitting[:1]
    labels_differ = expected.sparse != tensor.sparse or (expected.sparse and expected.dim != tensor.dim)
    if spare or len(order) != len(expected.dims) or tensor.dtype != expected.dtype or labels_differ:
        raise DimError(f"the output {tensor} does not fit its entry in model_outputs, {expected}.")
    return tensor.copy_transpose(order)


_current = RunCtx(stage="forward_step")


def get_run_ctx() -> RunCtx:
    """The context of the current step. Before the first one, it is that of a forward step."""
    return _current


def init_train_step_run_ctx(*, train_flag: bool = True, step: int | Tensor = 0, epoch: int | Tensor = 1) -> None:
    """Start a training step, or with ``train_flag=False`` an evaluation step."""
    global _current
    _current = RunCtx(stage="train_step", train_flag=train_flag, step=step, epoch=epoch)


def init_forward_step_run_ctx(
    *, expected_outputs: TensorDict | None = None, step: int | Tensor = 0, epoch: int | Tensor = 1
) -> None:
    """Start a forward step."""
    global _current
    _current = RunCtx(stage="forward_step", step=step, epoch=epoch, expected_outputs=expected_outputs)
