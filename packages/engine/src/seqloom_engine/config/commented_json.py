"""JSON as configs have it, with ``//`` and ``/* */`` comments."""

import json
import re
from typing import Any

from seqloom.errors import ConfigError

# An open string or comment matches to its end too, so that no part of the text is scanned twice.
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


def parse_json(text: str, name: str) -> Any:
    """The value of ``text``, which errors call ``name``."""
    # Blanks take the place of a comment, so that an error has the line and the column that the file has.
    plain = _STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)
    try:
        return json.loads(plain)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid JSON: {error}.") from error
