"""The suite has to grow with the contract."""

import importlib
import inspect
import pkgutil

from seqloom.backend import Backend
from seqloom.testing import conformance


def untested_methods(contract: type) -> list[str]:
    """The public methods for which the suite has no ``test_<method>``."""
    names = [module.name for module in pkgutil.iter_modules(conformance.__path__, f"{conformance.__name__}.")]
    tests = {test for name in names for test in vars(importlib.import_module(name))}
    methods = [name for name, _ in inspect.getmembers(contract, inspect.isfunction) if not name.startswith("_")]
    return [method for method in methods if f"test_{method}" not in tests]


def test_every_method_of_the_contract_has_a_test() -> None:
    assert untested_methods(Backend) == []
