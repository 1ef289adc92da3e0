"""Gradient checkpointing for a block of code. torch's own needs a function, which it can call again."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from seqloom.backend import Backend
from seqloom.errors import BackendError


@contextmanager
def recomputing(backend: Backend) -> Iterator[None]:
    """See ``Backend.recomputing``."""
    tape = _Tape(backend)
    with torch.autograd.graph.saved_tensors_hooks(tape.pack, tape.unpack), tape:
        yield


@dataclass(eq=False)
class _Buffer:
    """A piece of memory. If it was made outside the block, ``owner`` keeps it, and had ``version`` when it was read."""

    owner: torch.Tensor | None = None
    version: int | None = None


@dataclass(eq=False)
class _View:
    """A tensor without its memory."""

    buffer: _Buffer
    dtype: torch.dtype
    geometry: tuple[Any, ...]


class _Tape(TorchDispatchMode):
    """Notes every op of the block. The backward pass runs them again when it first needs one of their results."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self._buffers: weakref.WeakKeyDictionary[torch.UntypedStorage, _Buffer] = weakref.WeakKeyDictionary()
        self._steps: list[tuple[Any, Any, list[_Buffer | None], bool, dict[str, bytes] | None]] = []
        self._saved: set[_Buffer] = set()
        self._recomputed: dict[_Buffer, torch.UntypedStorage] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = tree_map_only(torch.Tensor, self._view_of, (args, kwargs))
        written = [self._view_of(x).buffer for x in _written_by(func, args, kwargs)]
        if any(buffer.owner is not None for buffer in written):
            self._preserve(written)  # This op, such as the update of a running mean, must not happen twice.
            return func(*args, **kwargs)
        random_state = self._backend.get_random_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = func(*args, **kwargs)
        made = [self._new_buffer(x) for x in tree_leaves(result)]
        if written or any(made):
            self._steps.append((func, inputs, made, torch.is_grad_enabled(), random_state))
        return result

    def pack(self, x: torch.Tensor) -> torch.Tensor | _View:
        """What autograd keeps in place of a tensor."""
        view = self._view_of(x)
        if view.buffer.owner is not None:
            return x
        self._saved.add(view.buffer)
        return view

    def unpack(self, packed: torch.Tensor | _View) -> torch.Tensor:
        """The inverse of ``pack``."""
        if isinstance(packed, torch.Tensor):
            return packed
        if packed.buffer not in self._recomputed:
            self._replay()
        return _tensor_of(packed, self._recomputed)

    def _view_of(self, x: torch.Tensor) -> _View:
        memory = x.untyped_storage()
        if memory not in self._buffers:
            self._buffers[memory] = _Buffer(x, None if x.is_inference() else x._version)
        return _View(self._buffers[memory], x.dtype, (x.storage_offset(), x.shape, x.stride()))

    def _new_buffer(self, x: object) -> _Buffer | None:
        if not isinstance(x, torch.Tensor) or x.untyped_storage() in self._buffers:
            return None
        return self._buffers.setdefault(x.untyped_storage(), _Buffer())

    def _preserve(self, buffers: list[_Buffer]) -> None:
        """Give earlier steps a copy of outside memory that is about to change."""
        for buffer in buffers:
            if buffer.owner is not None:
                memory = buffer.owner.untyped_storage()
                self._buffers.pop(memory, None)
                buffer.owner, buffer.version = buffer.owner.new_empty(0).set_(memory.clone()), None

    def _replay(self) -> None:
        memories: dict[_Buffer, torch.UntypedStorage] = {}
        current_state = self._backend.get_random_state()
        with self._backend.mixed_precision(None):  # The conversions are on the tape.
            for func, inputs, made, grad_enabled, random_state in self._steps:
                args, kwargs = tree_map_only(_View, lambda view: _tensor_of(view, memories), inputs)
                if random_state is not None:
                    self._backend.set_random_state(random_state)
                with torch.set_grad_enabled(grad_enabled):  # Some kernels skip what only the backward pass needs.
                    results = tree_leaves(func(*args, **kwargs))
                memories.update(
                    {buffer: x.untyped_storage() for buffer, x in zip(made, results, strict=True) if buffer}
                )
        self._backend.set_random_state(current_state)
        self._recomputed = {buffer: memories[buffer] for buffer in self._saved}


def _written_by(func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    declared = func._schema.arguments
    values = dict(zip((argument.name for argument in declared), args, strict=False)) | kwargs
    written = [
        values.get(argument.name) for argument in declared if argument.alias_info and argument.alias_info.is_write
    ]
    return [x for x in tree_leaves(written) if x is not None]


def _tensor_of(view: _View, memories: dict[_Buffer, torch.UntypedStorage]) -> torch.Tensor:
    owner, version = view.buffer.owner, view.buffer.version
    if owner is not None and version is not None and owner._version != version:
        raise BackendError("a tensor that a gradient_checkpoint_scope read was changed before the backward pass.")
    memory = memories[view.buffer] if owner is None else owner.untyped_storage()
    return torch.empty(0, dtype=view.dtype, device=memory.device).set_(memory, *view.geometry)
