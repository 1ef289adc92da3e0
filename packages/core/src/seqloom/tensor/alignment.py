"""How ops get raw arrays: the one place that matches dims, packs and unpacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqloom.backend import Array
from seqloom.backend.registry import BACKENDS_BY_TYPE
from seqloom.errors import BackendError, DimError
from seqloom.tensor.axes import by_priority, calling_op, permute, show_dims
from seqloom.tensor.dim import Dim
from seqloom.tensor.layout import Layout
from seqloom.tensor.packing import Packing

if TYPE_CHECKING:
    from seqloom.tensor.tensor import Tensor


def align(*tensors: Tensor, along: Sequence[Dim] = ()) -> tuple[Layout, list[Array]]:
    """The layout of an element-wise result, and raw operands of its rank that broadcast to it.

    ``along`` lists every dim over which the op combines or moves entries. The operands are packed if one of them is,
    unless ``along`` has a packed dim or there is a second ragged dim. The first tensor that has all the dims gives the
    result its order and roles. The arrays must not be written to.
    """
    layout, raw = tensors[0].layout, tensors[0].storage
    if len(tensors) > 1:
        layout = joint_layout([tensor.layout for tensor in tensors])
    elif layout.packing is None and raw is not None:
        return layout, [raw]
    packing = layout.packing
    if packing is not None and (packing.time in along or packing.batch in along):
        layout = layout.unpacked()
    return layout, [arrange(tensor, layout.axes) for tensor in tensors]


def arrange(tensor: Tensor, axes: tuple[Dim, ...]) -> Array:
    """The tensor's array with these axes: any order of dims, or the ``axes`` of a layout. Those it lacks get size 1."""
    raw, layout, backend = tensor.storage, tensor.layout, tensor.backend
    have = layout.axes
    if raw is None:
        raise no_values(tensor)
    if have == axes:
        if have is axes or layout._distinct or not layout._has_a_dim_twice():
            return raw
        return by_priority(backend, raw, have, axes)
    if layout.packing is None or layout.packing not in axes:
        if layout.packing is not None:
            raw, have = layout.packing.unpack(backend, raw), layout.unpacked().axes
        for dim in axes:
            if isinstance(dim, Packing):
                raw, have = dim.pack(backend, raw, have)
    return permute(backend, raw, have, axes)


def shared_packing(layouts: Sequence[Layout]) -> Packing | None:
    """The packing in which tensors with these layouts can meet, if there is one."""
    packings = {layout.packing for layout in layouts if layout.packing is not None}
    if len(packings) != 1:
        return None
    (packing,) = packings
    unpacked = (layout for layout in layouts if layout.packing is None)
    return packing if all(dim == packing.time for layout in unpacked for dim in layout.ragged()) else None


def joint_layout(layouts: Sequence[Layout]) -> Layout:
    """The layout of an element-wise result. See ``align``."""
    dims = layouts[0].dims
    for layout in layouts[1:]:
        for dim in layout.dims:
            if layout.dims.count(dim) > dims.count(dim):
                dims += (dim,)
    lead = next((layout for layout in layouts if len(layout.dims) == len(dims)), None)
    if lead is None:
        features = [layout.feature_dim for layout in layouts if layout.feature_dim is not None]
        lead = Layout.padded(dims, features[0] if features else None, layouts[0].sparse_dim)
    packing = shared_packing(layouts)
    if packing is lead.packing:
        return lead
    if packing is None:
        return lead.unpacked()
    return lead.stored_as((packing, *(dim for dim in lead.axes if dim not in packing._parts())))


def no_values(tensor: Tensor) -> DimError:
    """The error for computing with a template."""
    return DimError(f"{calling_op()} needs values, but {tensor} is a template. Assign its raw_tensor first.")


def may_be_mistake(error: Exception) -> bool:
    """Whether to look for a wrong argument behind ``error``. Any other exception has to reach its handler as it is."""
    return any(backend.may_be_mistake(error) for backend in {*BACKENDS_BY_TYPE.values()})


def explain_failure(*tensors: Tensor) -> None:
    """After a backend has refused some operands: raise an error that names the cause, if core can see it."""
    op = calling_op()
    for tensor in tensors:
        if tensor.storage is None:
            raise no_values(tensor) from None
    if len(names := sorted({tensor.backend.name for tensor in tensors})) > 1:
        raise BackendError(
            f"{op} got tensors of the backends {' and '.join(map(repr, names))}, which cannot be mixed. Call "
            "sl.select_backend(...) before making the model, and convert data with sl.convert_to_tensor."
        ) from None
    if len(devices := sorted({str(tensor.device) for tensor in tensors if tensor.dims})) > 1:
        raise BackendError(
            f"{op} got tensors on the devices {' and '.join(devices)}. Move one with sl.copy_to_device. The sizes "
            "of dims stay on the CPU unless asked for with dim.get_size_tensor(device=...)."
        ) from None
    widths: dict[Dim, int] = {}
    for tensor in tensors:
        for dim, width in zip(tensor.layout.axes, tensor.backend.shape(tensor.storage), strict=True):
            if isinstance(width, int) and widths.setdefault(dim, width) != width:
                raise DimError(
                    f"{op} got arrays with {widths[dim]} and with {width} positions for {dim}, in tensors with dims "
                    f"{' and '.join(show_dims(tensor.dims) for tensor in tensors)}. Tensors that share a dim must be "
                    "padded to the same width, and belong to the same batch."
                ) from None
