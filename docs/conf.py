"""Sphinx's settings. ``nox -s docs`` builds the README, the pages of this folder and an API reference.

The pages are plain Markdown that also reads well in the repository, so their tables of contents are added here.
"""

import inspect
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

project = html_title = "seqloom"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
root_doc = "README"
include_patterns, exclude_patterns = ["README.md", "docs", "docs/**"], [".*"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_mock_imports = ["tensorflow"]
autodoc_preserve_defaults = True
maximum_signature_line_length = 100
python_use_unqualified_type_names = True


def write_reference(app):
    """A page for each public module. ``returnn`` has none, since it hands on the same objects."""
    from sphinx.ext.autodoc.mock import mock

    from tests.interface.names import public_objects
    from tests.interface.public import PUBLIC_MODULES

    patterns = [name for package, names in PUBLIC_MODULES.items() if package != "compat-returnn" for name in names]
    with mock(autodoc_mock_imports):
        objects = public_objects(patterns)
    pages, homes, public = {}, {}, set(map(id, objects.values()))
    for path, value in objects.items():
        module, _, name = path.rpartition(".")
        if inspect.ismodule(value):
            if value.__name__ == path:  # Not for a second name, such as seqloom.encoder.
                pages[path] = [f"{path}\n{'=' * len(path)}", f".. automodule:: {path}\n   :no-index:"]
        elif module not in pages:
            continue
        elif callable(value) and homes.setdefault(id(value), path) != path:
            pages[module].append(f"``{name}`` is :obj:`{homes[id(value)]}`.")
        else:
            pages[module].append(directive(module, name, value, public))
    folder = ROOT / "docs" / "api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for path, parts in pages.items():
        (folder / f"{path}.rst").write_text("\n\n".join(parts) + "\n", "utf8")


def directive(module, name, value, public):
    """A class shows the members of its internal bases as its own, and names the other bases."""
    if not inspect.isclass(value):
        return f".. {'autofunction' if inspect.isroutine(value) else 'autodata'}:: {module}::{name}"
    bases = [base for base in value.__mro__[1:] if id(base) in public or not base.__module__.startswith("seqloom")]
    options = ["members:", "undoc-members:", "special-members: __call__"]
    options.append(f"inherited-members: {', '.join(base.__name__ for base in bases)}")
    if value.__base__ in bases[:-1]:
        options.append("show-inheritance:")
    return "\n   :".join([f".. autoclass:: {module}::{name}", *options])


def add_contents(app, name, source):
    """The README's table of pages becomes the sidebar, and the reference gets its modules."""
    if name == root_doc:
        table = source[0].partition("## Manual")[2]
        entries = [":hidden:", *re.findall(r"\]\((docs/[\w-]+)\.md\)", table)]
    elif name == "docs/reference":
        entries = [":glob:", ":maxdepth: 1", "api/*"]
    else:
        return
    source[0] += "\n```{toctree}\n" + "\n".join(entries) + "\n```\n"


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_contents)
