"""The schema in words: as the page ``docs/options.md``, and as text for a terminal."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from seqloom.errors import ArgumentError, did_you_mean
from seqloom_engine.config.advice import IGNORED, NEEDLESS, REFUSED
from seqloom_engine.config.aliases import ALIASES
from seqloom_engine.config.options import GROUPS, Options
from seqloom_engine.config.schema import REQUIRED, Declaration, declarations, describe_type

_PAGE_WIDTH = 120
_HEAD = """# Config options

<!-- Generated from seqloom_engine/config/options/ by: seqloom options --markdown > docs/options.md -->

Each option is a global variable of a [config](training.md#configs). `seqloom options NAME` prints its entry.

- None means the default. A value of another type, or beyond the bounds, is refused before anything runs.
- A function is called with keywords, and may take any of those that are shown.
- Other variables are yours. One whose name is close to an option's, and that nothing reads, gets a warning.
- A few defaults [differ in a RETURNN config](returnn.md), and [network dicts](netdict.md) have further options.
"""


def as_markdown() -> str:
    """The whole page."""
    titles = [_title_and_notes(group)[0] for group in GROUPS]
    blocks = [_HEAD.strip(), ",\n".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in titles)]
    for group in GROUPS:
        title, notes = _title_and_notes(group)
        blocks += [f"## {title}", notes, _table_of("Option", declarations(group))]
        for each in declarations(group):
            if each.keys:
                blocks += [f"### `{each.name}`", inspect.getdoc(each.keys) or ""]
                blocks.append(_table_of("Key", declarations(each.keys)))
    needless = f"{', '.join(f'`{name}`' for name in NEEDLESS)} are not needed, and are ignored without a word."
    rows = [(f"`{name}`", _left_out(name)) for name in (*REFUSED, *IGNORED)]
    blocks += ["## Options of RETURNN that are left out", _table(("Option", "In seqloom"), rows)]
    return "\n\n".join([*blocks, textwrap.fill(needless, _PAGE_WIDTH)])


def as_text(query: str | None, width: int) -> str:
    """The option or alias of that name, or else those that have it in their names. Without ``query``, all."""
    if query in (*REFUSED, *IGNORED, *NEEDLESS):
        return _plain(f"{query} is {_left_out(query)}", "", width)
    wanted = _matching(query or "")
    blocks = []
    for group in GROUPS:
        if not query:
            title, notes = _title_and_notes(group)
            blocks.append(f"{title}\n{'=' * len(title)}\n{_plain(notes, '', width)}")
        blocks += ["\n".join(_lines(each, "", width)) for each in declarations(group) if each.name in wanted]
    return "\n\n".join(blocks)


def _matching(query: str) -> set[str]:
    options = {each.name: each.name for each in declarations(Options)} | ALIASES
    if query in options:
        return {options[query]}
    keys = [(key.name, each.name) for each in declarations(Options) if each.keys for key in declarations(each.keys)]
    if found := {option for name, option in (*options.items(), *keys) if query.lower() in name.lower()}:
        return found
    raise ArgumentError(
        f"The engine has no option {query!r}.{did_you_mean(query, options)} `seqloom options` lists them. RETURNN "
        "configs and network dicts have further ones, which docs/returnn.md and docs/netdict.md explain."
    )


def _lines(declared: Declaration, indent: str, width: int) -> Iterator[str]:
    default = _default(declared)
    yield indent + declared.name + (" (required)" if default is None else f" = {default}")
    indent += "    "
    yield _plain(f"{_meaning(declared)} It takes {_accepted(declared)}.", indent, width)
    if declared.keys:
        yield _plain(f"Its keys follow. {inspect.getdoc(declared.keys)}", indent, width)
        for key in declarations(declared.keys):
            yield from _lines(key, indent, width)


def _plain(markdown: str, indent: str, width: int) -> str:
    text = re.sub(r"\[([^]]+)]\(([^)#]+)[^)]*\)", r"\1 (docs/\2)", markdown).replace("`", "")
    return textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def _table_of(kind: str, declared: Iterable[Declaration]) -> str:
    def row(each: Declaration) -> Sequence[str]:
        default = _default(each)
        shown = "required" if default is None else "" if each.default is None else f"`{default}`"
        name = f"[`{each.name}`](#{each.name})" if each.keys else f"`{each.name}`"
        return name, shown, _accepted(each), _meaning(each)

    return _table((kind, "Default", "Takes", "Meaning"), map(row, declared))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (heads, *rows))
    return "\n".join([head, "|---" * len(heads) + "|", *body])


def _title_and_notes(group: type) -> tuple[str, str]:
    title, _, notes = (inspect.getdoc(group) or "").partition("\n\n")
    return title, notes


def _default(declared: Declaration) -> str | None:
    """As a config would write it."""
    default = declared.default
    if default is REQUIRED:
        return None
    return json.dumps(default) if isinstance(default, str | tuple) else repr(default)


def _accepted(declared: Declaration) -> str:
    details = declared.details
    text = details.accepts or re.sub('".*?"', r"`\g<0>`", describe_type(declared.annotation))
    if details.arguments is not None:
        signature = f"`f({', '.join(details.arguments)})`"
        text = text.replace("a function", signature) if "a function" in text else f"{text} of {signature}"
    if details.minimum is not None:
        bounds = f"at least {details.minimum}" if details.maximum is None else f"{details.minimum} to {details.maximum}"
        text, count = re.subn("an integer|a number", rf"\g<0> ({bounds})", text)
        text += "" if count else f" of numbers ({bounds})"
    return text


def _meaning(declared: Declaration) -> str:
    aliases = [f"`{name}`" + (f" ({form})" if form else "") for name, form in declared.details.aliases]
    return declared.details.meaning + (f" Also spelt {' or '.join(aliases)}." if aliases else "")


def _left_out(name: str) -> str:
    if name in REFUSED:
        return f"refused, since the training would differ. {REFUSED[name]}"
    return f"ignored with a warning. {IGNORED[name]}" if name in IGNORED else "not needed, and ignored."
