"""RETURNN's import paths and command line, on seqloom.

Importing this package makes ops and modules follow ``behavior_version`` and the ``rf_*`` options of the global config.
"""

import sys

from returnn._missing import MissingModules
from returnn._switches import current_switches
from seqloom.switches import set_switch_source

__all__ = ["__version__"]

__version__ = "1.20261022.211313+seqloom.0.1.0"
"""The version of RETURNN whose interface this is, for programs that compare it, and then our own."""

set_switch_source(current_switches)
sys.meta_path.append(MissingModules)
