"""Gives ``pytest --pyargs seqloom.testing`` its options.

pytest imports this module in every run on the machine. So it stands outside the package, imports nothing, and leaves
other runs alone, which may have a ``--device`` option or a ``backend`` fixture of their own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    if "--pyargs" in args and any(argument.startswith("seqloom.testing") for argument in args):
        early_config.pluginmanager.import_plugin("seqloom.testing.fixtures")
