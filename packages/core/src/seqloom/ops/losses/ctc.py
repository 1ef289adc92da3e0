"""Connectionist temporal classification."""

from seqloom.backend.compositions import ctc as composition
from seqloom.ops.checks import class_index, feature_dim_of, require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import masked_select
from seqloom.ops.joining import shift_right
from seqloom.ops.losses.lattice import Lattices
from seqloom.ops.reduce import log_softmax, reduce_argmax, reduce_sum
from seqloom.ops.support import as_floats, may_be_zero, sizes_like
from seqloom.run_ctx import get_run_ctx
from seqloom.tensor import Dim, Tensor, cast, fill_padding, unpacked


def _tally_impossible(targets: Tensor, labels: Dim, frames: Dim, label_loop: bool) -> None:
    """Count the targets that do not fit into their frames, so that the engine can report them."""
    tallies, needed, available = get_run_ctx()._tallies, sizes_like(labels, targets), sizes_like(frames, targets)
    if label_loop:  # Two equal neighbours need a blank between them.
        targets = cast(targets, "int32")
        repeats = cast(targets == shift_right(targets, axis=labels, pad_value=-1), "int32")
        needed = needed + reduce_sum(repeats, axis=labels)
    impossible = cast(needed > available, "int32")
    name = "sequences are too short for their CTC targets, and add nothing to that loss"
    tallies[name] = reduce_sum(impossible, axis=impossible.dims) + tallies.get(name, 0)


@explained
def ctc_loss(
    *,
    logits: Tensor,
    logits_normalized: bool = False,
    targets: Tensor,
    input_spatial_dim: Dim,
    targets_spatial_dim: Dim,
    blank_index: int,
    max_approx: bool = False,
    use_native_op: bool | None = None,
    label_loop: bool = True,
) -> Tensor:
    """``-log p(targets)`` for each sequence. The classes are the feature dim of ``logits``.

    Targets that do not fit into their frames give 0, and no gradient. ``max_approx`` scores the best alignment only,
    and without ``label_loop`` a label lasts one frame. The backend picks the kernel, whatever ``use_native_op`` says.
    """
    classes, backend = feature_dim_of(logits), logits.backend
    blank, plain = class_index("blank_index", blank_index, classes), label_loop and not max_approx
    if not plain and not logits_normalized:
        logits = log_softmax(logits, axis=classes)
    time = input_spatial_dim
    require_axes("the tensor of logits", logits, time)
    lattices = Lattices(fill_padding(as_floats(logits), [time], 0), targets, time, targets_spatial_dim)
    lattices.refuse_as_target(blank, only_warn=True)  # RETURNN computes a loss all the same, so configs may rely on it.
    if get_run_ctx().stage == "train_step":
        _tally_impossible(targets, targets_spatial_dim, time, label_loop)
    scores = backend.pad(lattices.scores, 1, 0, 1) if may_be_zero(time.width) else lattices.scores
    arrays = scores, lattices.labels, lattices.lengths, lattices.label_lengths
    if plain:
        losses = backend.ctc_loss(*arrays, blank=blank, normalize=not logits_normalized)
    else:
        losses = composition.ctc_loss(backend, *arrays, blank, label_loop=label_loop, best_only=max_approx)
    return lattices.result(losses)


@explained
def ctc_greedy_decode(
    logits: Tensor,
    *,
    in_spatial_dim: Dim,
    blank_index: int,
    out_spatial_dim: Dim | None = None,
    target_dim: Dim | None = None,
    wb_target_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """The best class of each frame, with repeats merged and blanks dropped: int32 labels and their dim.

    The classes are ``wb_target_dim`` or the feature dim. The labels keep their ids, with ``target_dim`` as sparse dim.
    """
    classes = wb_target_dim or feature_dim_of(logits)
    blank = class_index("blank_index", blank_index, classes)
    best = unpacked(cast(reduce_argmax(logits, axis=classes), "int32"))
    emitted = (best != blank) & (best != shift_right(best, axis=in_spatial_dim, pad_value=blank))
    labels, dim = masked_select(best, mask=emitted, dims=[in_spatial_dim], out_dim=out_spatial_dim)
    labels.sparse_dim = target_dim or classes
    return labels, dim
