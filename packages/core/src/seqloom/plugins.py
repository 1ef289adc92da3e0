"""Finding plugins: the modules that distributions name in the ``seqloom`` entry-point group.

A plugin marks its hooks with :data:`hookimpl`. Every process imports its module, so that must be cheap, and import a
framework only inside the functions that need it.
"""

import functools
import warnings
from collections.abc import Callable
from importlib import metadata
from typing import Any

import pluggy

__all__ = ["PluginWarning", "hookimpl"]

GROUP = "seqloom"

hookspec = pluggy.HookspecMarker(GROUP)
"""Marks the function by which one of our packages declares a hook, and which it passes to ``call_hook``."""
hookimpl = pluggy.HookimplMarker(GROUP)
"""Marks a function of a plugin as the hook of its name, such as ``seqloom_backend``."""


class PluginWarning(UserWarning):
    """A plugin is broken and was left out."""


class Plugins:
    """The installed plugins. One that fails is recorded in ``failures`` and does not disturb the others."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager(GROUP)
        self.failures: dict[str, str] = {}
        self._loaded: set[str] = set()

    def call(self, spec: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
        """See :func:`call_hook`."""
        self._load()
        results = {}
        hook = getattr(self.manager.hook, spec.__name__, None)
        for implementation in hook.get_hookimpls() if hook else ():
            name = implementation.plugin_name
            if unknown := set(implementation.argnames) - set(arguments):
                self.leave_out(name, f"its hook {spec.__name__} takes the unknown argument {min(unknown)!r}")
                continue
            try:
                result = implementation.function(*(arguments[argument] for argument in implementation.argnames))
            except Exception as error:
                self.leave_out(name, f"its hook {spec.__name__} raised {type(error).__name__}: {error}")
            else:
                if result is not None:
                    results[name] = result
        return results

    @functools.cached_property
    def _entry_points(self) -> metadata.EntryPoints:
        return metadata.entry_points(group=GROUP)

    def _load(self) -> None:
        for entry_point in self._entry_points:
            if entry_point.name not in self._loaded:
                self._loaded.add(entry_point.name)
                try:
                    self.manager.register(entry_point.load(), entry_point.name)
                except (Exception, SystemExit) as error:
                    self.leave_out(
                        entry_point.name, f"importing {entry_point.value} raised {type(error).__name__}: {error}"
                    )

    def leave_out(self, name: str, reason: str) -> None:
        """Record what is wrong with a plugin, and warn once."""
        if self.failures.get(name) != reason:
            self.failures[name] = reason
            warnings.warn(f"The seqloom plugin {name!r} is left out: {reason}", PluginWarning, stacklevel=2)


@functools.cache
def get_plugins() -> Plugins:
    """The plugins of this process."""
    return Plugins()


def call_hook(spec: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
    """Call every implementation of the hook that the function ``spec`` declares.

    Returns the results other than None, by plugin name. Hooks are for discovery: they hand over classes or functions,
    and the caller does the work, because an exception in a hook counts as a fault of the plugin.
    """
    return get_plugins().call(spec, **arguments)
