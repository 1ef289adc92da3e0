"""Using a seqloom module as a ``torch.nn.Module``, and the reverse. Both sides hold the same parameter objects."""

import copy
import weakref
from collections import Counter
from collections.abc import Iterator, MutableMapping
from typing import Any

import torch

import seqloom as sl


def to_torch_module(module: sl.Module, *, aux_params_as_buffers: bool = True) -> torch.nn.Module:
    """``module`` for torch's optimizers, ``state_dict`` and ``.to``. A wrapped torch module is unwrapped.

    Auxiliary parameters, such as running means, become buffers unless ``aux_params_as_buffers`` is false.
    """
    if isinstance(module, TorchAsModule):
        return module.pt_module
    return ModuleAsTorch(module, aux_params_as_buffers=aux_params_as_buffers)


def from_torch_module(module: torch.nn.Module) -> sl.Module:
    """``module`` as a part of a seqloom model. A wrapped seqloom module is unwrapped."""
    return module.rf_module if isinstance(module, ModuleAsTorch) else TorchAsModule(module)


class ModuleAsTorch(torch.nn.Module):
    """A seqloom module under torch's interface, with the same names. Calling it calls the module."""

    def __init__(self, rf_module: sl.Module, *, aux_params_as_buffers: bool = True):
        paths = Counter(id(parameter) for _, parameter in rf_module.named_parameters(unique=False))
        self._wrap(rf_module, aux_params_as_buffers, {key for key, count in paths.items() if count > 1}, {})

    def _wrap(
        self,
        rf_module: sl.Module,
        aux_params_as_buffers: bool,
        shared: set[int],
        wrappers: dict[int, torch.nn.Module | None],
    ) -> None:
        super().__init__()
        self._rf_module, self._aux_params_as_buffers = rf_module, aux_params_as_buffers
        parameters, buffers = _Arrays(rf_module, shared), _Arrays(rf_module, shared)
        vars(self).update(_parameters=parameters, _buffers=buffers)
        for name, parameter in rf_module.named_parameters(recurse=False, unique=False):
            (buffers if parameter.auxiliary and aux_params_as_buffers else parameters).holders[name] = parameter

        # A shared module gets one wrapper. None marks the ancestors, since torch cannot follow a reference to one.
        wrappers[id(rf_module)] = None
        for name, value in vars(rf_module).items():
            if isinstance(value, TorchAsModule):
                value = value.pt_module
            if isinstance(value, sl.Module):
                if id(value) not in wrappers:
                    ModuleAsTorch.__new__(ModuleAsTorch)._wrap(value, aux_params_as_buffers, shared, wrappers)
                value = wrappers[id(value)]
            if isinstance(value, torch.nn.Module):
                self._modules[name] = value
            elif isinstance(value, torch.Tensor):
                (parameters if isinstance(value, torch.nn.Parameter) else buffers).holders[name] = None
        wrappers[id(rf_module)] = self

    @property
    def rf_module(self) -> sl.Module:
        """The module that this stands for."""
        return self._rf_module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the seqloom module."""
        module: Any = self._rf_module
        return module(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        # The array of an auxiliary parameter is a torch parameter too, which torch would move out of the buffers.
        if isinstance(value, torch.Tensor) and name in vars(self).get("_buffers", ()):
            self._buffers[name] = value
        else:
            super().__setattr__(name, value)

    def _get_name(self) -> str:
        return type(self._rf_module).__name__

    def __deepcopy__(self, memo: dict[int, Any]) -> "ModuleAsTorch":
        """A copy with the same values, as torch has it. Copying the seqloom module alone would initialise it anew."""
        clone = ModuleAsTorch(copy.deepcopy(self._rf_module, memo), aux_params_as_buffers=self._aux_params_as_buffers)
        clone.load_state_dict(self.state_dict())
        return clone.train(self.training)


class _Arrays(MutableMapping[str, torch.Tensor]):
    """Takes the place of torch's dict of parameters or buffers, and reads and writes those of a seqloom module.

    So the two never disagree, whether ``.to``, FSDP or ``functional_call`` swaps an array, or the module itself does.
    """

    def __init__(self, module: sl.Module, shared: set[int]):
        self._module, self._shared = module, shared
        self.holders: dict[str, sl.Parameter | None] = {}
        """None where the array itself is the module's attribute."""
        self._echoes: weakref.WeakValueDictionary[str, torch.Tensor] = weakref.WeakValueDictionary()

    def __getitem__(self, name: str) -> torch.Tensor:
        holder = self.holders[name]
        array: torch.Tensor = getattr(self._module, name) if holder is None else holder.raw_tensor
        return array

    def __setitem__(self, name: str, array: torch.Tensor) -> None:
        if (holder := self.holders.setdefault(name, None)) is None:
            setattr(self._module, name, array)
        elif id(holder) not in self._shared or not self._is_echo(name, holder, array):
            holder.raw_tensor = None
            holder.dtype = holder.backend.dtype(array)
            holder.raw_tensor = array

    def _is_echo(self, name: str, holder: sl.Parameter, array: torch.Tensor) -> bool:
        """Whether ``functional_call`` is putting back its own array.

        It swaps one name after the other, and later restores what it found, in the same order. Under the second name of
        a shared parameter, it found what it had just put under the first.
        """
        if self._echoes.pop(name, None) is array:
            return True
        if holder.raw_tensor is array:
            self._echoes[name] = array
        return False

    def __delitem__(self, name: str) -> None:
        del self.holders[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.holders)

    def __len__(self) -> int:
        return len(self.holders)


class TorchAsModule(sl.Module):
    """A torch module under seqloom's interface. Its parameters get unnamed dims, and calls pass raw arrays through."""

    def __init__(self, pt_module: torch.nn.Module):
        super().__init__()
        self._pt_module = pt_module
        for name, parameter in pt_module.named_parameters(recurse=False):
            setattr(self, name, _as_parameter(parameter, trainable=parameter.requires_grad))
        for name, buffer in pt_module.named_buffers(recurse=False):
            setattr(self, name, _as_parameter(buffer, auxiliary=True))
        for name, child in pt_module.named_children():
            setattr(self, name, from_torch_module(child))

    @property
    def pt_module(self) -> torch.nn.Module:
        """The module that this stands for."""
        return self._pt_module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the torch module."""
        return self._pt_module(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> "TorchAsModule":
        return TorchAsModule(copy.deepcopy(self._pt_module, memo))


def _as_parameter(array: torch.Tensor, **roles: Any) -> sl.Parameter:
    dtype = str(array.dtype).removeprefix("torch.")
    return sl.Parameter([sl.Dim(size) for size in array.shape], dtype, raw_tensor=array, **roles)
