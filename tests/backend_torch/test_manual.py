"""The examples in docs/torch.md and docs/compiling.md."""

import subprocess
import sys

from seqloom.training import Compilation
from tests.manual import run_examples


def test_the_training_loop_learns():
    assert run_examples("docs/torch.md")["loss"] < 1e-3  # Each step leaves 60% of the error.


def test_the_settings_of_compile():
    settings = run_examples("docs/compiling.md")["compile"]
    assert Compilation(**settings) == Compilation(max_compilations=2, cuda_graphs=True)


def test_the_package_imports_torch_only_for_one_of_its_names():
    code = "import sys, seqloom_torch.plugin; print('torch' in sys.modules, hasattr(seqloom_torch, 'missing'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
