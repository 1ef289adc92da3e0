"""A broken plugin gets a message that names it, and the others keep working."""

import itertools
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from seqloom import plugins
from seqloom.backend import backend_of, get_backend, installed_backends, registry, select_backend_ctx
from seqloom.errors import BackendError, BackendNotFoundError
from seqloom.plugins import PluginWarning

NUMBERS = itertools.count()
HOOK = """
from seqloom.backend import Backend, BackendSpec
from seqloom.backend.numpy_backend import NumpyBackend
from seqloom.plugins import hookimpl

SPEC = dict(
    name="acme", description="", contract_version=1, backend_class=f"{__name__}:Acme", array_modules=("numpy", __name__)
)

@hookimpl
def seqloom_backend():
    return BackendSpec(**SPEC)

class Array:
    pass

class Acme(NumpyBackend):
    name = "acme"
    array_types = (Array,)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the plugin "third-party": a sound one, with some lines added."""

    def install(lines=""):
        module = f"acme_plugin_{next(NUMBERS)}"
        (tmp_path / f"{module}.py").write_text(HOOK + textwrap.dedent(lines))
        metadata = tmp_path / "acme-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[seqloom]\nthird-party = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        fresh = plugins.Plugins()
        monkeypatch.setattr(plugins, "get_plugins", lambda: fresh)
        monkeypatch.setattr(registry, "_by_name", {})
        return module

    return install


def assert_numpy_works():
    class Unseen(np.ndarray):
        """No backend is remembered for it, and the plugin claims to have types in NumPy's module too."""

    assert backend_of(np.zeros(1).view(Unseen)) is get_backend("numpy")


def test_a_sound_plugin_is_found_by_name_and_by_its_arrays(install):
    module = install()
    assert "acme" in installed_backends()
    assert backend_of(sys.modules[module].Array()) is get_backend("acme")
    with select_backend_ctx("acme"):
        assert get_backend().name == "acme"
    assert get_backend().name == "numpy"
    assert_numpy_works()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("class Acme(Backend): pass", "'acme' lacks these primitives: arange, argmax, "),
        ("class Acme(Acme): take = Backend.take", "'acme' lacks these primitives: take.$"),
        ("SPEC['contract_version'] = 2", "'acme' was written for version 2 .* has version 1"),
        ("SPEC['backend_class'] = 'absent_module:X'", "'acme' is installed, but importing .* named 'absent_module'"),
        ("Acme = dict", "'acme' names .*:Acme, which is no subclass of Backend"),
        ("Acme.name = 'other'", "'acme' must set name = 'acme'"),
        ("Acme.__init__ = lambda self: 1 / 0", "starting the backend 'acme' raised ZeroDivisionError"),
    ],
)
def test_a_broken_backend_is_refused_when_it_is_used(install, lines, message):
    module = install(lines)
    with pytest.raises(BackendError, match=message):
        get_backend("acme")
    with pytest.raises(BackendError, match=message):
        backend_of(sys.modules[module].Array())
    assert_numpy_works()


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("import absent_module", "importing acme_plugin_.* raised ModuleNotFoundError: .*'absent_module'"),
        ("def (", "importing acme_plugin_.* raised SyntaxError"),
        ("raise SystemExit('no licence key')", "importing acme_plugin_.* raised SystemExit: no licence key"),
        ("SPEC['colour'] = 1", "its hook seqloom_backend raised TypeError: .*'colour'"),
        ("BackendSpec = dict", "its hook seqloom_backend returned a dict, not a BackendSpec"),
        ("@hookimpl\ndef seqloom_backend(level): pass", "its hook seqloom_backend takes the unknown argument 'level'"),
        ("SPEC['name'] = 'numpy'", "the name 'numpy' already belongs to seqloom.backend.numpy_backend"),
    ],
)
def test_a_broken_plugin_is_left_out_with_one_warning(install, lines, reason):
    install(lines)
    with pytest.warns(PluginWarning, match=f"'third-party' is left out: {reason}") as warnings:
        assert "acme" not in installed_backends()
        assert_numpy_works()
        with pytest.raises(BackendNotFoundError, match=f"no backend 'acme'.*'third-party' is left out: {reason}"):
            get_backend("acme")
    assert len(warnings) == 1


def test_a_missing_backend_gets_advice():
    with pytest.raises(BackendNotFoundError, match="Did you mean 'numpy'"):
        get_backend("numpi")
    with pytest.raises(BackendNotFoundError, match="Install the plugin that adds it"):
        get_backend("mlx")
    with pytest.raises(BackendNotFoundError, match=r"builtins\.list.*convert_to_tensor"):
        backend_of([1, 2])


@pytest.mark.parametrize("name, distribution", [("torch", "torch"), ("tensorflow", "tf"), ("tf", "tf")])
def test_a_missing_backend_of_ours_names_its_distribution(monkeypatch, name, distribution):
    only_numpy = {"numpy": installed_backends()["numpy"]}
    monkeypatch.setattr(registry, "installed_backends", lambda: only_numpy)
    monkeypatch.setattr(registry, "_by_name", {})
    with pytest.raises(BackendNotFoundError, match=f"Install seqloom-backend-{distribution}"):
        get_backend(name)
    with pytest.raises(BackendNotFoundError, match=f"Install seqloom-backend-{distribution}"):
        backend_of(type("Tensor", (), {"__module__": f"{name}.arrays"})())


def test_a_backend_for_an_earlier_contract_keeps_working(install, monkeypatch):
    install()
    monkeypatch.setattr(registry, "CONTRACT_VERSION", 2)
    assert get_backend("acme").name == "acme"


def test_listing_the_backends_imports_no_framework():
    code = "import sys, seqloom.backend as b; b.installed_backends(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "seqloom.plugin" in modules
    assert not {"torch", "tensorflow", "jax"} & set(modules)
