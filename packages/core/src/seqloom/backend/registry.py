"""Which backends there are, which one an array belongs to, and on which new tensors are made."""

import functools
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from seqloom.backend.kernels import Backend
from seqloom.backend.primitives import CONTRACT_VERSION, Array
from seqloom.errors import BackendError, BackendNotFoundError, did_you_mean

_DISTRIBUTIONS = {"torch": "seqloom-backend-torch", "tensorflow": "seqloom-backend-tf", "tf": "seqloom-backend-tf"}
"""For messages only: where our backends are, by a name of the backend or of its framework's module."""


@dataclass(frozen=True, kw_only=True)
class BackendSpec:
    """What a plugin says about its backend, without importing the framework."""

    name: str
    """What users select it by."""
    description: str
    """One line, for ``seqloom backends``."""
    contract_version: int
    """The ``CONTRACT_VERSION`` that the backend was written against, as a literal number. Later ones serve it too."""
    backend_class: str
    """Where the subclass of ``Backend`` is, as "module:Class"."""
    array_modules: tuple[str, ...]
    """The top-level modules that define the framework's array types. Meeting such an array loads the backend."""
    aliases: tuple[str, ...] = ()
    """Further names by which it can be selected."""


def seqloom_backend() -> BackendSpec:
    """The hook by which a plugin adds a backend. Marking it with ``hookspec`` would slow ``import seqloom``."""
    raise NotImplementedError


def installed_backends() -> dict[str, BackendSpec]:
    """The backends that plugins offer, by name. This imports no framework."""
    from seqloom.plugins import get_plugins  # Reading the entry points takes longer than importing the rest of core.

    plugins = get_plugins()
    specs: dict[str, BackendSpec] = {}
    for plugin, spec in sorted(plugins.call(seqloom_backend).items()):
        if not isinstance(spec, BackendSpec):
            plugins.leave_out(plugin, f"its hook seqloom_backend returned a {type(spec).__name__}, not a BackendSpec")
        elif (other := specs.setdefault(spec.name, spec)) is not spec:
            plugins.leave_out(plugin, f"the name {spec.name!r} already belongs to {other.backend_class}")
    return dict(sorted(specs.items()))


class _BackendsByType(dict[type, Backend]):
    def __missing__(self, array_type: type) -> Backend:
        backend = self[array_type] = _find_backend_of(array_type)
        return backend


BACKENDS_BY_TYPE = _BackendsByType()
_by_name: dict[str, Backend] = {}
_selected: Backend | None = None


def get_backend(name: str | None = None) -> Backend:
    """The backend of that name. Without one, the selected backend, which at first is NumPy."""
    if name is None:
        return _selected or get_backend("numpy")
    if name not in _by_name:
        _by_name[name] = _load(_find_spec(name))
    return _by_name[name]


def select_backend(name: str) -> None:
    """Make new tensors and parameters on that backend from now on. Existing ones stay on theirs."""
    global _selected
    _selected = get_backend(name)


@contextmanager
def select_backend_ctx(name: str) -> Iterator[None]:
    """``select_backend`` inside a ``with`` block."""
    global _selected
    previous, _selected = _selected, get_backend(name)
    try:
        yield
    finally:
        _selected = previous


def backend_of(raw: Array) -> Backend:
    """The backend that a raw array belongs to."""
    return BACKENDS_BY_TYPE[type(raw)]


def _find_backend_of(array_type: type) -> Backend:
    modules = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    specs = installed_backends()
    failure = None
    for spec in specs.values():
        try:
            if modules.intersection(spec.array_modules) and issubclass(array_type, _load(spec).array_types):
                return _load(spec)
        except BackendError as error:  # Another backend may still have this type.
            failure = error
    if failure is not None:
        raise failure
    module = array_type.__module__.partition(".")[0]
    if module in _DISTRIBUTIONS and not any(module in spec.array_modules for spec in specs.values()):
        advice = f"Install {_DISTRIBUTIONS[module]}."
    else:
        advice = "Give an array of one of them. sl.convert_to_tensor also takes numbers and lists."
    raise BackendNotFoundError(
        f"no backend handles values of type {module}.{array_type.__qualname__}: the installed ones are "
        f"{', '.join(map(repr, specs))}. {advice}"
    )


def _find_spec(name: str) -> BackendSpec:
    from seqloom.plugins import get_plugins

    specs = installed_backends()
    for spec in specs.values():
        if name == spec.name or name in spec.aliases:
            return spec
    if name in _DISTRIBUTIONS:
        advice = f" Install {_DISTRIBUTIONS[name]}, or choose one of them."
    else:
        advice = did_you_mean(str(name), [*specs, *_DISTRIBUTIONS]) or " Install the plugin that adds it."
    broken = "".join(f" The plugin {plugin!r} is left out: {why}." for plugin, why in get_plugins().failures.items())
    raise BackendNotFoundError(
        f"there is no backend {name!r}: the installed ones are {', '.join(map(repr, specs))}.{advice}{broken}"
    )


@functools.cache
def _load(spec: BackendSpec) -> Backend:
    if spec.contract_version not in range(1, CONTRACT_VERSION + 1):
        raise BackendError(
            f"the backend {spec.name!r} was written for version {spec.contract_version} of the backend contract, but "
            f"this seqloom-core has version {CONTRACT_VERSION}. Install a seqloom-core that has that version."
        )
    try:
        backend_class: type[Backend] = pkgutil.resolve_name(spec.backend_class)
    except (Exception, SystemExit) as error:
        raise BackendError(
            f"the backend {spec.name!r} is installed, but importing it raised {type(error).__name__}: {error}"
        ) from error
    if not (inspect.isclass(backend_class) and issubclass(backend_class, Backend)):
        raise BackendError(f"the backend {spec.name!r} names {spec.backend_class}, which is no subclass of Backend.")
    if missing := sorted(backend_class.__abstractmethods__):
        raise BackendError(f"the backend {spec.name!r} lacks these primitives: {', '.join(missing)}.")
    if getattr(backend_class, "name", None) != spec.name or not hasattr(backend_class, "array_types"):
        raise BackendError(f"the class of the backend {spec.name!r} must set name = {spec.name!r} and array_types.")
    try:
        return backend_class()
    except Exception as error:
        raise BackendError(f"starting the backend {spec.name!r} raised {type(error).__name__}: {error}") from error
