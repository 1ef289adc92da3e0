"""The losses. Each gives its values and its errors, of which either may be None."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import seqloom as sl
from seqloom.errors import ConfigError, DataError, DimError
from seqloom_netdict.activations import safe_log
from seqloom_netdict.axes import batch_of, dynamic_of, features_of, renamed, time_of
from seqloom_netdict.layer import Layer
from seqloom_netdict.schema import Rate
from seqloom_netdict.value import Value

Result = tuple[sl.Tensor | None, sl.Tensor | None]


@dataclass(frozen=True, kw_only=True)
class LossOptions:
    """What every loss has in ``loss_opts``."""

    scale: float | None = None
    use_normalized_loss: bool = False
    use_flatten_frames: bool = True


def count_frames(x: sl.Tensor) -> sl.Tensor:
    """What a score is divided by: the frames of ``x``, or without any its sequences."""
    return sl.convert_to_tensor(sl.num_elements_of_shape([*batch_of(x), *dynamic_of(x)[:1]]))


def _frame_by_frame(layer: Layer, output: sl.Tensor, target: sl.Tensor) -> tuple[sl.Tensor, sl.Tensor | None]:
    """The target with the dims of the output.

    Their lengths must agree. A trace cannot raise, so it gets a term for the loss, which is NaN if they do not.
    """
    classes, alarm = features_of(output), None
    own = output.remaining_dims([*batch_of(output), classes])
    given = target.remaining_dims(batch_of(target) + ([] if target.sparse else [features_of(target)]))
    if [dim.dimension for dim in own] != [dim.dimension for dim in given] or target.dim != classes.dimension:
        raise DimError(f"its output {output} does not fit its target {target}")
    for new, old in zip(own, given, strict=True):
        if old != new and old.is_dynamic() and not layer.is_trial:
            sizes, wanted = new.get_size_tensor(), old.get_size_tensor()
            differ = sl.reduce_any(sizes != wanted, axis=sizes.dims)
            if output.backend.is_tracing():
                alarm = sl.where(differ, math.nan, 0.0).to_device(output.device)
            elif differ.raw_tensor:
                lengths = [x.backend.to_numpy(x.raw_tensor).tolist() for x in (sizes, wanted)]
                raise DataError(f"the layer {layer.name!r} has the lengths {lengths[0]}, but its target {lengths[1]}.")
        target = renamed(target, old, new)
    return sl.set_sparse_dim(target, classes) if target.sparse else renamed(target, features_of(target), classes), alarm


def _wrong_frames(scores: sl.Tensor, target: sl.Tensor) -> sl.Tensor:
    classes = features_of(scores)
    labels = target if target.sparse else sl.reduce_argmax(target, axis=classes)
    return sl.not_equal(sl.reduce_argmax(sl.stop_gradient(scores), axis=classes), labels)


def ce(
    layer: Layer,
    output: Value,
    target: sl.Tensor,
    *,
    input_type: Literal["prob", "logits"] = "prob",
    label_smoothing: Rate = 0.0,
    focal_loss_factor: float = 0.0,
    use_fused: bool = True,
) -> Result:
    """Cross entropy, and with smoothing the KL divergence."""
    logits = output.tensor if input_type == "logits" else output.logits
    scores = output.tensor if logits is None else logits
    classes, (target, alarm) = features_of(scores), _frame_by_frame(layer, scores, target)
    if (label_smoothing or focal_loss_factor) and not target.sparse:
        raise ConfigError("label_smoothing and focal_loss_factor need labels as the target")
    log_probs = safe_log(scores) if logits is None else logits
    given = "log-probs" if logits is None else "logits"
    loss = plain = sl.cross_entropy(estimated=log_probs, target=target, axis=classes, estimated_type=given)
    if label_smoothing:
        log_probs = log_probs if logits is None else sl.log_softmax(logits, axis=classes)
        on, off = 1 - label_smoothing, label_smoothing / (classes.width - 1)
        loss = (off - on) * sl.gather(log_probs, indices=target) - off * sl.reduce_sum(log_probs, axis=classes)
        loss += on * math.log(on) + label_smoothing * math.log(off)
    if focal_loss_factor:
        loss *= sl.maximum(-sl.expm1(-plain), 1e-20) ** focal_loss_factor
    return loss if alarm is None else loss + alarm, _wrong_frames(scores, target)


def mse(layer: Layer, output: Value, target: sl.Tensor) -> Result:
    """The mean over the features of the squared difference. Labels count as one-hot vectors."""
    x = output.tensor
    target, alarm = _frame_by_frame(layer, x, target)
    difference = sl.squared_difference(x, sl.one_hot(target) if target.sparse else target)
    loss = sl.reduce_mean(difference, axis=features_of(x))
    return loss if alarm is None else loss + alarm, _wrong_frames(x, target)


def _ctc_opts(value: Any) -> Any:
    defaults = {"preprocess_collapse_repeated": False, "ctc_merge_repeated": True}
    if not isinstance(value, Mapping) or any(
        option != "ignore_longer_outputs_than_inputs" and defaults.get(option) != choice
        for option, choice in value.items()
    ):
        raise ConfigError("it may only set ignore_longer_outputs_than_inputs")
    return value


def ctc(
    layer: Layer,
    output: Value,
    target: sl.Tensor,
    *,
    output_in_log_space: bool = False,
    beam_width: int = 100,
    use_native: bool = False,
    ctc_opts: Annotated[Any, _ctc_opts] | None = None,
) -> Result:
    """CTC with the last class as the blank. The errors are edits."""
    logits = output.tensor if output_in_log_space else output.logits
    logits = safe_log(output.tensor) if logits is None else logits
    blank = features_of(logits).width - 1
    if len(logits.dims) != 3 or not target.sparse or len(target.dims) != 2 or (target.dim or 0) > blank + 1:
        raise DimError(f"CTC needs frames of classes and a sequence of such labels, but got {logits} and {target}")
    (frames,), (places,) = time_of(logits), time_of(target)
    layer.looks_along(frames)
    loss = sl.ctc_loss(
        logits=logits, targets=target, input_spatial_dim=frames, targets_spatial_dim=places, blank_index=blank
    )
    logits = sl.stop_gradient(logits)
    if beam_width > 1 and not layer.is_trial and not sl.get_run_ctx().train_flag:
        best = sl.search.ctc_search(logits, spatial_dim=frames, blank_index=blank, beam_size=beam_width)
        # TensorFlow's beam decoder also merges equal labels that a blank kept apart.
        new = best.labels != sl.shift_right(best.labels, axis=best.spatial_dim, pad_value=-1)
        labels, decoded = sl.masked_select(best.labels, mask=new, dims=[best.spatial_dim])
    else:
        labels, decoded = sl.ctc_greedy_decode(logits, in_spatial_dim=frames, blank_index=blank)
    return loss, sl.edit_distance(labels, decoded, target, places)


def as_is(layer: Layer, output: Value, target: sl.Tensor | None, *, as_error: bool = False) -> Result:
    """The output itself."""
    return (None, output.tensor) if as_error else (output.tensor, None)


LOSSES: dict[str, Callable[..., Result]] = {"ce": ce, "ctc": ctc, "mse": mse, "as_is": as_is}
