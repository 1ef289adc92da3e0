"""The transducer (RNN-T)."""

from seqloom.backend.compositions import transducer as composition
from seqloom.errors import DimError
from seqloom.ops.checks import class_index
from seqloom.ops.diagnosis import explained
from seqloom.ops.losses.lattice import Lattices, widened
from seqloom.ops.support import fit_width
from seqloom.tensor import Dim, Tensor
from seqloom.tensor.axes import show_dims


@explained
def transducer_loss(
    *,
    logits: Tensor,
    logits_normalized: bool = False,
    targets: Tensor,
    input_spatial_dim: Dim,
    targets_spatial_dim: Dim,
    blank_index: int,
    prediction_spatial_dim: Dim | None = None,
) -> Tensor:
    """``-log p(targets)`` for each sequence, in at least float32. The classes are the feature dim of ``logits``.

    ``logits`` has the frames and ``prediction_spatial_dim``, whose position u has seen u labels. By default that is
    ``1 + targets_spatial_dim`` or ``targets_spatial_dim + 1``. A frame emits any number of labels and then a blank.
    Targets without any frame give 0, and no gradient.
    """
    predictions = prediction_spatial_dim or _find_predictions(logits, targets_spatial_dim)
    _require_one_more(predictions, targets_spatial_dim)
    lattices = Lattices(widened(logits), targets, input_spatial_dim, targets_spatial_dim, predictions)
    backend, blank = lattices.backend, class_index("blank_index", blank_index, lattices.classes)
    lattices.refuse_as_target(blank)
    labels = fit_width(backend, lattices.labels, 1, backend.shape(lattices.scores)[2])
    arrays = lattices.scores, labels, lattices.lengths, lattices.label_lengths
    return lattices.result(composition.transducer_loss(backend, *arrays, blank, not logits_normalized))


def _find_predictions(logits: Tensor, labels: Dim) -> Dim:
    for dim in (1 + labels, labels + 1):
        if dim in logits.dims:
            return dim
    raise DimError(
        f"transducer_loss needs logits with a dim that is one longer than {labels}, but they have "
        f"{show_dims(logits.dims)}. Start the prediction network's input with sl.pad(targets, padding=[(1, 0)], ...), "
        "or name that dim with prediction_spatial_dim."
    )


def _require_one_more(predictions: Dim, labels: Dim) -> None:
    have, needed = predictions._current_lengths(), labels._current_lengths()
    comparable = have.known and needed.known and have.dims in ((), needed.dims)
    if predictions == labels or (comparable and (have.values <= needed.values).any()):
        raise DimError(
            f"transducer_loss needs a prediction before each label and one after the last, but {predictions} is not "
            f"longer than {labels} in every sequence."
        )
