"""The bridge between frontend modules and ``torch.nn``."""

import torch

import seqloom as sl
from seqloom_torch.bridge import ModuleAsTorch as RFModuleAsPTModule
from seqloom_torch.bridge import TorchAsModule as PTModuleAsRFModule
from seqloom_torch.bridge import from_torch_module, to_torch_module

__all__ = [
    "PTModuleAsRFModule",
    "RFModuleAsPTModule",
    "pt_module_to_rf_module",
    "rf_module_to_pt_module",
    "wrapped_pt_module_to_rf_module",
]


def rf_module_to_pt_module(rf_module: sl.Module, *, aux_params_as_buffers: bool = True) -> torch.nn.Module:
    """``rf_module`` as a torch module with the same parameters. Auxiliary ones become buffers by default."""
    return to_torch_module(rf_module, aux_params_as_buffers=aux_params_as_buffers)


def pt_module_to_rf_module(pt_module: torch.nn.Module) -> sl.Module:
    """``pt_module`` as a frontend module with the same parameters."""
    return from_torch_module(pt_module)


def wrapped_pt_module_to_rf_module(pt_module: torch.nn.Module) -> sl.Module | None:
    """The frontend module that ``pt_module`` wraps, or None if it is an ordinary torch module."""
    return pt_module.rf_module if isinstance(pt_module, RFModuleAsPTModule) else None
