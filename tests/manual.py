"""The examples in the manual.

Every block that is fenced as ``python`` is run by a test, which names its page in a call of one of these functions.
What is no program, such as the content of a file or a message, is fenced as ``text``.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(page, language="python"):
    """The code blocks of a page such as "docs/dims.md"."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf8"), re.DOTALL | re.MULTILINE)


def run_examples(page, **names):
    """Run a page's blocks in order, with the ``names`` that it takes for granted, and return all that it defines."""
    for code in examples(page):
        exec(compile(code, page, "exec"), names)
    return names
