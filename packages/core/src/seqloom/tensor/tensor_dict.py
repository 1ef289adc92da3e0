"""Tensors by name: a step's inputs or outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from seqloom.backend import Array, backend_of
from seqloom.errors import DataError, DTypeError, did_you_mean
from seqloom.tensor.conversion import convert_to_tensor
from seqloom.tensor.dim import Dim
from seqloom.tensor.tensor import Tensor

Contents: TypeAlias = "TensorDict | Mapping[str, Any] | Sequence[Tensor]"


class MissingKeyError(DataError, KeyError):
    """A ``TensorDict`` has no tensor of that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class TensorDict:
    """Tensors by name, such as a step's ``extern_data``. It is indexed like a dict, and iterates over the names."""

    data: dict[str, Tensor]
    """The dict that holds them."""

    def __init__(self, data: Contents | None = None) -> None:
        self.data = {}
        if data is not None:
            self.update(data)

    def __repr__(self) -> str:
        return f"TensorDict({self.data})"

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __getitem__(self, key: str) -> Tensor:
        if key not in self.data:
            raise MissingKeyError(f"there is no {key!r} among {list(self.data)}.{did_you_mean(str(key), self.data)}")
        return self.data[key]

    def __setitem__(self, key: str, tensor: Tensor) -> None:
        self.update({key: tensor})

    def update(self, data: Contents, *, auto_convert: bool = False) -> None:
        """Add tensors. With ``auto_convert``, a value may also be the keywords of ``Tensor``, or a raw array."""
        if isinstance(data, TensorDict):
            data = data.data
        elif not isinstance(data, Mapping):
            tensors = list(data)
            if not all(isinstance(tensor, Tensor) for tensor in tensors):
                raise DTypeError("a TensorDict takes a dict, or a list of Tensors, whose names become the keys.")
            data = {tensor.name: tensor for tensor in tensors}
        for key, value in data.items():
            if isinstance(value, Tensor):
                self.data[key] = value.copy(key) if auto_convert else value
            elif not auto_convert:
                raise DTypeError(f"{key!r} must be a Tensor, not {type(value).__name__}. Pass auto_convert=True.")
            elif isinstance(value, Mapping):
                self.data[key] = Tensor(**{"name": key, **value})
            else:
                self.data[key] = convert_to_tensor(value, name=key, _backend=backend_of(value))

    def all_dims(self) -> list[Dim]:
        """Each dim once, by first appearance."""
        return list(dict.fromkeys(dim for tensor in self.data.values() for dim in tensor.dims))

    def copy_template(self) -> TensorDict:
        """The same tensors without values."""
        return TensorDict({key: tensor.copy_template() for key, tensor in self.data.items()})

    def reset_content(self) -> None:
        """Drop all values, and the sizes of the dynamic dims."""
        for tensor in self.data.values():
            tensor.reset()

    def _axes(self, once: bool) -> Iterator[tuple[str, Dim]]:
        seen: set[Dim] = set()
        for key, tensor in self.data.items():
            for axis, dim in enumerate(tensor.dims):
                if not (once and dim in seen):
                    seen.add(dim)
                    yield f"{key}:size{axis}", dim

    def as_raw_tensor_dict(
        self,
        *,
        include_const_sizes: bool = False,
        include_scalar_dyn_sizes: bool = True,
        exclude_duplicate_dims: bool = False,
        expected_value_type: type | tuple[type, ...] = object,
    ) -> dict[str, Array]:
        """The raw array of each tensor under its ``KEY``, and the sizes of its dynamic axis I under ``KEY:sizeI``."""
        raw = {key: tensor.raw_tensor for key, tensor in self.data.items()}
        for key, dim in self._axes(exclude_duplicate_dims):
            if include_const_sizes if dim.is_static() else dim.size_dims or include_scalar_dyn_sizes:
                raw[key] = dim.get_size_tensor().raw_tensor if dim.is_static() or dim._lengths() else None
        for key, value in raw.items():
            if not isinstance(value, expected_value_type):
                raise DTypeError(f"{key!r} holds {type(value).__name__}, but {expected_value_type} was expected.")
        return {key: raw[key] for name in self.data for key in raw if key == name or key.startswith(f"{name}:size")}

    def assign_from_raw_tensor_dict_(
        self,
        raw_tensor_dict: Mapping[str, Array],
        *,
        with_scalar_dyn_sizes: bool = True,
        duplicate_dims_are_excluded: bool = False,
    ) -> None:
        """The inverse of ``as_raw_tensor_dict``. Of a dim that is listed twice, the first sizes count."""
        dynamic = {key: dim for key, dim in self._axes(once=True) if dim.is_dynamic()}
        needed = [*self.data, *(key for key, dim in dynamic.items() if with_scalar_dyn_sizes or dim.size_dims)]
        if missing := [key for key in needed if key not in raw_tensor_dict]:
            raise MissingKeyError(f"assign_from_raw_tensor_dict_ needs {missing}, but got {list(raw_tensor_dict)}.")
        for key, dim in dynamic.items():
            dim.reset_eager()
            if key not in raw_tensor_dict:
                continue
            sizes = raw_tensor_dict[key]
            dims = dim.size_dims
            if not dims and backend_of(sizes).shape(sizes):  # A bare Dim(None) has one size per sequence.
                dims = self.data[key.rpartition(":")[0]].dims[:1]
            dim.dyn_size_ext = Tensor(key, dims, raw_tensor=sizes)
        for key, tensor in self.data.items():
            tensor.raw_tensor = raw_tensor_dict[key]
