"""Tensors: arrays whose axes are dims."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from seqloom import tensor as tensors  # Masking and casting need this class: look them up late.
from seqloom.backend import Array, Backend, Scalar, backend_of, get_backend
from seqloom.backend.dtypes import BOOL, INT, KINDS, check_dtype
from seqloom.backend.registry import BACKENDS_BY_TYPE
from seqloom.errors import DimError, DTypeError
from seqloom.tensor import older_form, zero_padding
from seqloom.tensor.alignment import arrange
from seqloom.tensor.axes import axis_of, calling_op, missing_dim, show_dims, unshared
from seqloom.tensor.axis_methods import AxisMethods
from seqloom.tensor.dim import Dim, DimKind, as_dims
from seqloom.tensor.layout import Layout
from seqloom.tensor.operators import Operators
from seqloom.util import NotSpecified


class Tensor(Operators, AxisMethods):
    """An array with a dim for each axis, or without ``raw_tensor`` a template for one.

    ``sparse_dim`` says that the values are labels, and how many there are. ``feature_dim`` marks the axis that ops use
    when none is named. The older keywords ``dim_tags``, ``shape``, ``dim`` and ``sparse`` guess both.

    Models read ``raw_tensor``. ``storage`` and ``layout`` are for writing ops with :mod:`seqloom.tensor`: the order of
    the stored axes, and whether padding is stored at all, are seqloom's to choose.
    """

    __slots__ = ("__dict__", "__weakref__", "_zeroed_in", "backend", "layout", "storage")

    storage: Array
    """The array as it is stored, or None for a template. It must not be written to."""
    layout: Layout
    """How the dims map to the axes of ``storage``."""
    backend: Backend
    """The backend that the array belongs to."""
    _zeroed_in: int
    """The ``zero_padding.generation`` in which all padding was 0, or else 0."""

    name = "tensor"
    """What messages call it."""
    version = 2
    """1 if the dims were guessed from the older keywords, and else 2."""
    available_for_inference = True
    """Whether an input of ``extern_data`` is there in a forward step too."""
    _template_dtype = "float32"

    def __init__(
        self,
        name: str,
        dims: Sequence[Dim] | None = None,
        dtype: str | None = None,
        *,
        sparse_dim: Dim | None = None,
        feature_dim: Dim | None = None,
        feature_dim_axis: Any = NotSpecified,
        raw_tensor: Array | None = None,
        version: int | None = None,
        available_for_inference: bool = True,
        vocab: Any = None,
        **older: Any,
    ) -> None:
        if not isinstance(name, str):
            raise DTypeError("Tensor takes a name first. To wrap an array, use sl.convert_to_tensor(x, dims=[...]).")
        if sparse_dim is not None and not isinstance(sparse_dim, Dim):
            raise DimError(
                f"the sparse_dim of {name!r} must be a Dim, such as Dim(10) for 10 labels, not {sparse_dim!r}."
            )
        if dtype is None and raw_tensor is not None:
            dtype = backend_of(raw_tensor).dtype(raw_tensor)
        if older or dims is None or version == 1:
            older_form.check_keywords(name, older)
            guess = older_form.describe(name, dims, sparse_dim, **older)
            if dims is None or version == 1:
                self.version, self._time_dim, feature_dim = 1, guess.time_dim, feature_dim or guess.feature_dim
            dims, dtype, sparse_dim = guess.dims, dtype or guess.dtype, guess.sparse_dim
        self.name, self.available_for_inference = name, available_for_inference
        self.storage, self.backend, self._zeroed_in = None, get_backend(), 0
        self.layout = Layout.padded(as_dims(dims), None, sparse_dim)
        self._template_dtype = check_dtype(dtype or ("float32" if sparse_dim is None else "int32"))
        if feature_dim_axis is not NotSpecified:
            self.feature_dim_axis = feature_dim_axis
        elif feature_dim is not None:
            self.feature_dim = feature_dim
        if vocab is not None:
            if sparse_dim is None and self.feature_dim is None:
                self.sparse_dim = Dim(vocab.num_labels, name=f"{name}:labels", kind=DimKind.Feature)
            self.vocab = vocab
        if raw_tensor is not None:
            self.raw_tensor = raw_tensor

    def __repr__(self) -> str:
        labels = "" if self.sparse_dim is None else f", labels of {self.sparse_dim}"
        return f"Tensor({self.name!r}, {show_dims(self.dims)}, {self.dtype}{labels})"

    # Values

    @property
    def raw_tensor(self) -> Array:
        """The padded array in the order of ``dims``, or None for a template. What the padding holds is unspecified."""
        raw, layout = self.storage, self.layout
        if raw is None:
            return None
        if layout.axes != layout.dims:
            # Otherwise a read under no_grad would cut the graph for everyone who uses this tensor later.
            with self.backend.recording_gradients():
                raw = arrange(self, layout.dims)
            if self.backend.mutable_arrays:  # The user may write to it, so it is the truth from now on.
                self.storage, self.layout = raw, layout.stored_as(layout.dims)
        self._expect_writes()
        return raw

    @raw_tensor.setter
    def raw_tensor(self, raw: Array | None) -> None:
        dims, dtype = self.dims, self.dtype
        if self.storage is not None:  # These may be the sizes of a dim.
            zero_padding.distrust()
        if raw is not None:
            backend = backend_of(raw)
            shape, actual = backend.shape(raw), backend.dtype(raw)
            if len(shape) != len(dims) or any(
                isinstance(size, int) and dim.is_static() and size != dim.width
                for dim, size in zip(dims, shape, strict=True)
            ):
                raise DimError(f"{self} cannot hold an array of shape {shape}. Give one dim per axis, in order.")
            if actual != dtype and {actual, dtype} != {"string", "object"}:
                raise DTypeError(f"{self} cannot hold an array of dtype {actual}. Cast it, or declare that dtype.")
            for dim, size in zip(dims, shape, strict=True):
                if dim.is_dynamic():
                    dim.record_width(size)
            self.backend = backend
        self.storage, self.layout = raw, self.layout.stored_as(dims)
        self._template_dtype, self._zeroed_in = dtype, 0

    @property
    def _zero_padded(self) -> bool:
        """Whether all padding is known to hold 0, which saves masking it again. False says nothing."""
        return self._zeroed_in == zero_padding.generation

    @_zero_padded.setter
    def _zero_padded(self, known: bool) -> None:
        self._zeroed_in = known and zero_padding.generation

    def _expect_writes(self) -> None:
        """The user is getting the array, and may write to its padding, which views of it share."""
        if self.backend.mutable_arrays and self.layout.ragged():
            zero_padding.distrust()

    def reset(self) -> None:
        """Drop the values, and the sizes of the dynamic dims."""
        self.raw_tensor = None
        for dim in self.dims:
            if dim.is_dynamic():
                dim.reset_eager()

    @property
    def dtype(self) -> str:
        """The name of the dtype. That of a template can be assigned."""
        return self._template_dtype if self.storage is None else self.backend.dtype(self.storage)

    @dtype.setter
    def dtype(self, dtype: str) -> None:
        if self.storage is not None and dtype != self.dtype:
            raise DTypeError(f"{self} has values, so its dtype cannot be assigned. Use sl.cast.")
        self._template_dtype = check_dtype(dtype)

    @property
    def device(self) -> str | None:
        """Where the values are, or None for a template."""
        return None if self.storage is None else self.backend.device(self.storage)

    def to_device(self, device: str | None) -> Tensor:
        """This tensor on that device. The sizes of its dims stay on the host."""
        if device is None or self.storage is None or device == self.device:
            return self
        return wrap(self.backend.to_device(self.storage, device), self.layout, zero_padded=self._zero_padded)

    # Dims and their roles

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The dims, in the order of the axes of ``raw_tensor``."""
        return self.layout.dims

    @property
    def feature_dim(self) -> Dim | None:
        """The dim that holds the features, if one is marked."""
        return self.layout.feature_dim

    @feature_dim.setter
    def feature_dim(self, dim: Dim | None) -> None:
        if dim is not None and dim not in self.dims:
            raise missing_dim(dim, self.dims)
        self.layout = self.layout.with_roles(dim, self.layout.sparse_dim)

    @property
    def feature_dim_axis(self) -> int | None:
        """Where ``feature_dim`` is among the dims."""
        dim = self.layout.feature_dim
        return None if dim is None else max(axis for axis, d in enumerate(self.dims) if d == dim)

    @feature_dim_axis.setter
    def feature_dim_axis(self, axis: int | None) -> None:
        self.feature_dim = None if axis is None else self.dims[axis]

    @property
    def sparse_dim(self) -> Dim | None:
        """The dim that the values are indices of, if they are labels."""
        return self.layout.sparse_dim

    @sparse_dim.setter
    def sparse_dim(self, dim: Dim | None) -> None:
        self.layout = self.layout.with_roles(self.layout.feature_dim, dim)

    @property
    def vocab(self) -> Any:
        """The vocabulary of the sparse dim or else of the feature dim, or None."""
        dim = self.feature_dim_or_sparse_dim
        return None if dim is None else dim.vocab

    @vocab.setter
    def vocab(self, vocab: Any) -> None:
        dim = self.feature_dim_or_sparse_dim
        if dim is not None and dim.is_dynamic() and vocab is not None:
            dim.declare_same_as(Dim(vocab.num_labels, name=dim.name, kind=dim.kind))
        if dim is None or (vocab is not None and dim.dimension != vocab.num_labels):
            raise DimError(f"{self} needs a sparse dim or feature dim with one entry per label of its vocabulary.")
        dim.vocab = vocab

    def num_elements(self) -> int | Tensor:
        """The number of real elements: an int if all dims are static."""
        return tensors.count_elements(self.dims, backend=self.backend)

    # Copies. They share the array.

    def _variant(self, layout: Layout, storage: Array | None, name: str | None = None) -> Tensor:
        result = Tensor.__new__(Tensor)
        result.storage, result.layout, result.backend, result._zeroed_in = storage, layout, self.backend, 0
        result.name, result._template_dtype = name or self.name, self.dtype
        result.version, result.available_for_inference = self.version, self.available_for_inference
        result._time_dim = self._time_dim
        return result

    def copy(self, name: str | None = None) -> Tensor:
        """Another tensor with the same array, whose attributes can be changed without touching this one."""
        return self._variant(self.layout, self.storage, name)

    def copy_template(self, name: str | None = None, *, dtype: str | None = None) -> Tensor:
        """A tensor like this one without values."""
        template = self._variant(self.layout.stored_as(self.dims), None, name)
        template.dtype = dtype or self.dtype
        return template

    def copy_template_new_dim_tags(
        self, new_dim_tags: Sequence[Dim], name: str | None = None, keep_special_axes: bool = False
    ) -> Tensor:
        """A template with other dims. ``keep_special_axes`` marks the axis at the old feature dim's position."""
        dims, axis = as_dims(new_dim_tags), self.feature_dim_axis
        feature_dim = dims[axis] if keep_special_axes and axis is not None and axis < len(dims) else None
        return self._variant(Layout.padded(dims, feature_dim, self.sparse_dim), None, name)

    def copy_template_replace_dim_tag(self, axis: int, new_dim_tag: Dim, name: str | None = None) -> Tensor:
        """A template with another dim at one position."""
        dims = list(self.dims)
        dims[axis] = new_dim_tag
        return self.copy_template_new_dim_tags(dims, name, keep_special_axes=True)

    def copy_template_excluding_axis(self, exclude_axis: int, name: str | None = None) -> Tensor:
        """A template without the dim at one position."""
        dims = list(self.dims)
        del dims[exclude_axis]
        feature_dim = self.feature_dim if self.feature_dim in dims else None
        return self._variant(Layout.padded(tuple(dims), feature_dim, self.sparse_dim), None, name)

    def copy_transpose(self, perm: Sequence[int | Dim], *, allow_int: bool = True) -> Tensor:
        """The same values with ``dims`` in another order, given as dims or as positions."""
        order = [self.get_axis_from_description(axis, allow_int) for axis in perm]
        if sorted(order) != list(range(len(self.dims))):
            raise DimError(f"{calling_op()} needs each of the dims {show_dims(self.dims)} once, but got {list(perm)}.")
        dims, layout = tuple(self.dims[axis] for axis in order), self.layout
        if len(set(dims)) < len(dims) and self.storage is not None:  # Equal dims could not be told apart later.
            transposed = self.backend.transpose(self.raw_tensor, order)
            return self._variant(Layout.padded(dims, layout.feature_dim, layout.sparse_dim), transposed)
        axes = dims if self.storage is None else layout.axes
        return self._variant(Layout(dims, axes, layout.feature_dim, layout.sparse_dim), self.storage)

    def copy_move_axis(self, old_axis: int, new_axis: int) -> Tensor:
        """The same values with one axis at another position."""
        order = list(range(len(self.dims)))
        order.insert(new_axis % len(self.dims), order.pop(old_axis))
        return self.copy_transpose(order)

    def copy_swap_axes(self, axis1: int, axis2: int) -> Tensor:
        """The same values with two axes exchanged."""
        order = list(range(len(self.dims)))
        order[axis1], order[axis2] = order[axis2], order[axis1]
        return self.copy_transpose(order)

    def copy_compatible_to_dims_raw(
        self, dims: Sequence[Dim], *, add_dims: bool = True, unbroadcast: bool = False
    ) -> Array:
        """The padded array in the order of ``dims``, with size 1 where a dim is missing, or else its full width."""
        dims = as_dims(dims)
        for dim in self.dims:
            if dim not in dims:
                raise missing_dim(dim, dims, "the target")
        for dim in () if add_dims else dims:
            axis_of(self.dims, dim)
        self._expect_writes()
        raw = arrange(self, dims)
        if unbroadcast:
            sizes = zip(dims, self.backend.shape(raw), strict=True)
            raw = self.backend.broadcast_to(raw, [size if dim in self.dims else dim.width for dim, size in sizes])
        return raw

    def copy_compatible_to_dims(
        self, dims: Sequence[Dim], *, add_dims: bool = True, unbroadcast: bool = False
    ) -> Tensor:
        """``copy_compatible_to_dims_raw`` as a tensor. A missing dim that is not expanded becomes a new ``Dim(1)``."""
        template = self.storage is None
        raw = None if template else self.copy_compatible_to_dims_raw(dims, add_dims=add_dims, unbroadcast=unbroadcast)
        own = tuple(dim if unbroadcast or dim in self.dims else Dim(1, name=f"{dim.name}:broadcast") for dim in dims)
        return self._variant(Layout.padded(own, self.feature_dim, self.sparse_dim), raw)

    def copy_compatible_to(
        self,
        data: Tensor,
        add_dims: bool = True,
        unbroadcast: bool = False,
        except_feature: bool = False,
        except_axis: int | Dim | None = None,
        check_sparse: bool = True,
        check_dtype: bool = True,
    ) -> Tensor:
        """``copy_compatible_to_dims`` for the dims of ``data``. The excepted axes are not expanded."""
        if (check_dtype and self.dtype != data.dtype) or (check_sparse and self.sparse != data.sparse):
            raise DTypeError(
                f"{self} does not fit {data}. Pass check_dtype=False or check_sparse=False if it need not."
            )
        spared = [data.feature_dim] if except_feature else []
        if except_axis is not None:
            spared.append(data.dims[data.get_axis_from_description(except_axis)])
        dims = [Dim(1, name=f"{d.name}:broadcast") if d in spared and d not in self.dims else d for d in data.dims]
        return self.copy_compatible_to_dims(dims, add_dims=add_dims, unbroadcast=unbroadcast)

    def copy_masked(
        self, mask_value: Scalar | Tensor, *, dims: Sequence[Dim | int] | None = None, allow_int: Any = NotSpecified
    ) -> Tensor:
        """A copy with ``mask_value`` in the padding of ``dims``, by default of all of them.

        If they can have padding, it has an array of its own, also in a batch that happens to have none.
        """
        masked = self.dims if dims is None else [self.dims[self.get_axis_from_description(d, allow_int)] for d in dims]
        if not any(dim.need_masking() for dim in masked):
            return self.copy()
        if not isinstance(mask_value, Tensor) and (kind := KINDS[self.dtype]) in (BOOL, INT):
            if not float(mask_value).is_integer() or (kind == BOOL and mask_value not in (0, 1)):
                raise DTypeError(f"{self} cannot hold the mask value {mask_value}. Convert it with sl.cast first.")
            mask_value = bool(mask_value) if kind == BOOL else int(mask_value)
        result = tensors.fill_padding(self, masked, mask_value)
        return wrap(unshared(self.backend, self.storage) if result is self else result.storage, result.layout)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "storage": self.raw_tensor, "layout": self.layout.stored_as(self.dims)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._zeroed_in = 0
        self.backend = get_backend() if self.storage is None else backend_of(self.storage)
        if self.storage is not None:
            self.raw_tensor = self.storage  # Tells dims that were unpickled with it their widths.

    # The run context, which is a layer above this one

    def mark_as_loss(
        self,
        name: str,
        *,
        scale: float | None = 1.0,
        as_error: bool = False,
        use_normalized_loss: bool = False,
        use_flatten_frames: bool = True,
        custom_inv_norm_factor: Tensor | None = None,
    ) -> None:
        """See ``RunCtx.mark_as_loss``."""
        from seqloom.run_ctx import get_run_ctx

        get_run_ctx().mark_as_loss(
            self,
            name,
            scale=scale,
            as_error=as_error,
            use_normalized_loss=use_normalized_loss,
            use_flatten_frames=use_flatten_frames,
            custom_inv_norm_factor=custom_inv_norm_factor,
        )

    def mark_as_output(self, name: str, *, shape: Sequence[Dim] | None = None) -> None:
        """See ``RunCtx.mark_as_output``. ``shape`` is the order of the dims."""
        from seqloom.run_ctx import get_run_ctx

        get_run_ctx().mark_as_output(self, name, dims=shape)

    def mark_as_default_output(self, *, shape: Sequence[Dim] | None = None) -> None:
        """Mark this as the output named "output"."""
        self.mark_as_output("output", shape=shape)


_new = object.__new__


def wrap(raw: Array, layout: Layout, zero_padded: bool = False) -> Tensor:
    """The result of an op: ``raw``, whose axes are those of ``layout``.

    Nothing is checked, because checking would cost more than most ops do. ``zero_padded`` promises that all padding
    holds 0, in an array that no user has.
    """
    tensor = _new(Tensor)
    tensor.storage = raw
    tensor.layout = layout
    tensor.backend = BACKENDS_BY_TYPE[type(raw)]
    tensor._zeroed_in = zero_padded and zero_padding.generation
    return tensor
