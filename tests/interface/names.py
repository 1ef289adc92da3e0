"""Describes public names as lines of text, which change only when a program that uses the name could notice."""

import dataclasses
import enum
import inspect
import pkgutil
import re
import sys
import typing

_OURS = ("seqloom", "returnn")
_NO_INTERFACE = {"__init__", "__init_subclass__", "__new__", "__post_init__", "__repr__", "__str__", "__del__"}


def modules_of(pattern):
    """The names of the modules that an entry of ``PUBLIC_MODULES`` stands for."""
    if not pattern.endswith(".**"):
        return [pattern]
    package = pkgutil.resolve_name(pattern.removesuffix(".**"))
    inside = (module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
    return [package.__name__, *sorted(name for name in inside if not re.search(r"\._[^_]", name))]


def public_objects(patterns):
    """Each public object under its dotted name, including those of the modules that an ``__all__`` names."""
    found = {}
    pending = [name for pattern in patterns for name in modules_of(pattern)]
    for path in pending:
        module = found[path] = found.get(path) or pkgutil.resolve_name(path)
        for name in getattr(module, "__all__", ()):
            value = found[f"{path}.{name}"] = getattr(module, name)
            if inspect.ismodule(value) and f"{path}.{name}" not in pending:
                pending.append(f"{path}.{name}")
    return found


def describe(objects, elsewhere):
    """The lines for ``objects``. One that has an earlier name, here or ``elsewhere``, only refers to that."""
    homes = {}
    for path, value in (elsewhere | objects).items():
        if value is not typing.Any and (callable(value) or inspect.ismodule(value)):
            homes.setdefault(id(value), path)
    for path, value in sorted(objects.items()):
        if homes.get(id(value), path) != path:
            yield f"{path} is {homes[id(value)]}"
        elif inspect.isclass(value) and value is not typing.Any:
            yield from _describe_class(path, value, homes)
        else:
            yield path + (signature(value) if inspect.isroutine(value) else "")


def describe_hooks(modules):
    for module in map(pkgutil.resolve_name, modules):
        yield from (
            f"hook {name}{signature(hook)}" for name, hook in vars(module).items() if name.startswith("seqloom_")
        )


def _describe_class(path, cls, homes):
    """The constructor, and the members that no public base class has in the same form."""
    bases = [base for base in cls.__mro__[1:-1] if id(base) in homes or not _is_ours(base)]
    nearest = [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]
    names = [homes.get(id(base), base.__name__) for base in nearest if not base.__module__.startswith("typing")]
    # These constructors are the standard library's, and differ between Pythons.
    built_in = issubclass(cls, BaseException | enum.Enum) and not _is_ours(cls.__init__)
    yield f"{path}{'' if built_in else signature(cls)} class{' of ' if names else ''}{', '.join(names)}"
    inherited = {line for base in nearest for line in _members(base)}
    yield from (f"{path}.{line}" for line in sorted(_members(cls) - inherited))


def _members(cls):
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base), *_assigned_in_methods(base)}
    lines = set()
    for name in names - _NO_INTERFACE:
        member = inspect.getattr_static(cls, name, None)
        function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
        if inspect.isfunction(function) and not re.match("_[^_]", name) and not _is_generated(function):
            abstract = " abstract" if getattr(function, "__isabstractmethod__", False) else ""
            lines.add(name + signature(function, skip=not isinstance(member, staticmethod)) + abstract)
        elif not name.startswith("_"):
            lines.add(name + (" settable" if isinstance(member, property) and member.fset else ""))
    return lines


def _assigned_in_methods(cls):
    members = (member.fset if isinstance(member, property) else member for member in vars(cls).values())
    methods = [member for member in members if inspect.isfunction(member) and not _is_generated(member)]
    source = "".join(map(inspect.getsource, methods))
    return re.findall(r"\bself\.(\w+)(?=(?:, [\w.]+)*(?::[^=\n]+)? = )", source)


def signature(function, skip=False):
    """The parameters without their annotations, and without the first if ``skip``."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # A subclass of a built-in type.
        return ""
    plain = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else _Shown(each.default))
        for each in parameters
    ]
    return str(inspect.Signature(plain))


@dataclasses.dataclass(repr=False)
class _Shown:
    """A default, without the addresses and the internal modules that its own ``repr`` may have."""

    value: object

    def __repr__(self):
        text = repr(sorted(self.value) if isinstance(self.value, frozenset) else self.value)
        return getattr(self.value, "__name__", text if "<" not in text else "...")


def _is_ours(definition):
    return getattr(definition, "__module__", "").startswith(_OURS)


def _is_generated(function):
    """Whether the standard library wrote it, whose additions to a dataclass or a tuple differ between Pythons."""
    file = inspect.unwrap(function).__code__.co_filename
    return file.startswith("<") or function.__module__.partition(".")[0] in sys.stdlib_module_names
