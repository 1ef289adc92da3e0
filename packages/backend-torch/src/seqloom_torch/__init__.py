"""The PyTorch backend of seqloom: the bridge to ``torch.nn``, and the optimizers that torch lacks."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqloom_torch.bridge import ModuleAsTorch, TorchAsModule, from_torch_module, to_torch_module
    from seqloom_torch.training.optimizers.lion import Lion
    from seqloom_torch.training.optimizers.tf_adam import TfAdam

__all__ = ["Lion", "ModuleAsTorch", "TfAdam", "TorchAsModule", "from_torch_module", "to_torch_module"]

_OPTIMIZER_MODULES = {"Lion": "training.optimizers.lion", "TfAdam": "training.optimizers.tf_adam"}


def __getattr__(name: str) -> Any:
    # Every seqloom process imports this package for its plugin, so torch waits until a name is used.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_OPTIMIZER_MODULES.get(name, 'bridge')}"), name)


def __dir__() -> list[str]:
    return __all__
