"""Random values, and mutations of their text that go token by token."""

import math
import re

from tests.fuzzing.guard import CANARY

SCALARS = [
    *(None, True, False, 0, 1, -1, 7, 2**31, 2**63, 10**99, 0.5, -0.0, 1e-300, 1e308, math.inf, -math.inf, math.nan),
    *("", " ", "a", "a b", "UNK", "née", "😀", "it's", '"', "\\", "</s>", "\n", "\r", "\0", "\u2028", "#", "{"),
]
TOKENS = [
    *"[]{}(),:=-+.*#\\'\" \t\n\r\0\f\ufeff\u2028",
    *("'''", '"""', "\\\n", "b'\\xff'", "b'a'", "r'\\'", "ur'a'", "'\\ud800'", '"\\ud83d\\ude00"', '"\\/"', "'\\N{x}'"),
    *("'\\x'", "'\\U99999999'", "1e999", "1e", "0x1f", "1_0", "1j", "007", "٣", "9" * 101, "9" * 5000, "...", "**"),
    *("nan", "-inf", "np.nan", "Infinity", "null", "None", "np.float64(", "np.str_(", "np.int64(", "float(", "'inf'"),
    *("EpochData(", "lambda: 0", "[0] * 9**9", "9**9**9", "[x for x in 'a']", "dict(a=1)", "().__class__"),
    *(f"__import__('{CANARY}')", f"f'{{__import__(\"{CANARY}\")}}'", "eval('1')", "np.load('x')"),
]
_BRACKETS = ["[]", "()", ("{'a': ", "}"), ("np.float64(", ")")]
_TOKEN = re.compile(r"""'[^'\n]*'|"[^"\n]*"|[\w.]+|.""", re.DOTALL)


def value(rng, depth=2, scalars=SCALARS):
    """A scalar, or nested containers of them."""
    kind = rng.choice([None, None, None, list, tuple, dict]) if depth else None
    if kind is None:
        return rng.choice(scalars)
    items = [value(rng, depth - 1, scalars) for _ in range(rng.randrange(4))]
    return {rng.choice(scalars): item for item in items} if kind is dict else kind(items)


def mutate_value(rng, original, make=value):
    """A copy in which one part, at any depth, is replaced or left out."""
    if not isinstance(original, dict | list | tuple) or not original or rng.random() < 0.1:
        return make(rng)
    copy = dict(original) if isinstance(original, dict) else list(original)
    place = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if rng.random() < 0.15:
        del copy[place]
    else:
        copy[place] = mutate_value(rng, copy[place], make)
    return type(original)(copy)


def mutate_text(rng, text):
    """Insert, replace, drop, repeat, nest or cut off tokens. Some repeats are long, to show time that grows quickly."""
    tokens = _TOKEN.findall(text)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 4])):
        start = rng.randint(0, len(tokens))
        end = start + rng.randint(1, 6)
        match rng.choices(range(8), [10] * 7 + [1])[0]:
            case 0 | 1:
                tokens.insert(start, rng.choice(TOKENS))
            case 2 | 3:
                tokens[start : start + 1] = [rng.choice([rng.choice(TOKENS), repr(value(rng))])]
            case 4:
                del tokens[start : rng.choice([start + 1, end, None])]
            case 5 | 6:
                piece = "".join(rng.choice([tokens[start:end], rng.choices(TOKENS, k=rng.randint(1, 3))]))[:200]
                tokens.insert(start, piece * rng.choices([1, 40, 200_000 // (len(piece) + 1)], [60, 39, 1])[0])
            case _:
                (opening, closing), depth = rng.choice(_BRACKETS), rng.choice([2, 29, 30, 31, 32, 1000])
                tokens[start : start + 1] = [opening * depth, *tokens[start : start + 1], closing * depth]
    return "".join(tokens)


def encode(rng, text):
    """UTF-8, now and then with a byte changed."""
    data = bytearray(text.encode())
    if data and rng.random() < 0.05:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)
