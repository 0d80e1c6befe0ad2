"""A JavaScript regular expression, rewritten for Rust's engine and for the `regex` module with its meaning kept."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_MOST_REPEATS = 20_000  # the `regex` module unrolls counted repeats, at a cost in memory

_NOT_REPEATABLE = ("|", "^", "$", r"\b", r"\B")
_LINE_ENDS = r"\n\r\u2028\u2029"
_ALL = r"\x00-\U0010ffff"
_SETS = {
    "d": "0-9",
    "D": r"\x00-/:-\U0010ffff",
    "w": "0-9A-Z_a-z",
    # Without the long s and the Kelvin sign, which the i flag would otherwise turn into s and k.
    "W": r"\x00-/:-@\x5b-\x5e`\x7b-\u017e\u0180-\u2129\u212b-\U0010ffff",
    "s": r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    "S": r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
    r"\u3001-\ufefe\uff00-\U0010ffff",
}
_CONTROLS = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_WORD = f"(?-i:[{_SETS['w']}])"
_BOUNDARY = f"(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD})"

_ESCAPE = r"\\(?:[pP]\{[\w=]+\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{[0-9a-fA-F]+\}|c[a-zA-Z]|.)"
_TOKEN = (
    r"(?s)(?P<set>\[(?:\\.|[^\]\\])*\])|(?P<open>\((?:\?(?:[:=!]|<[=!]|<\w+>))?)|(?P<back>\\(?:[1-9][0-9]*|k<\w+>))"
    rf"|(?P<repeat>(?:[*+?]|\{{(?P<count>[0-9]+)(?:,[0-9]*)?\}})\??)|{_ESCAPE}|."
)


class Translation(NamedTuple):
    python: str
    rust: str | None  # None if it needs look-around or a back-reference


def translate(literal: str) -> Translation:
    """Raises ValueError for what is not /pattern/flags."""
    if not (parts := re.fullmatch(r"(?s)/(.+)/([gimsu]*)", literal)):
        raise ValueError("put the pattern between slashes, then any of the flags g, i, m, s and u")
    pattern, flags = parts.groups()
    tokens = list(re.finditer(_TOKEN, pattern))
    _check_repeats(tokens)
    pieces = [_piece(token, flags) for token in tokens]
    start = "(?i)" if "i" in flags else ""
    rust = [piece.rust for piece in pieces if piece.rust is not None]
    return Translation(
        start + "".join(p.python for p in pieces), start + "".join(rust) if len(rust) == len(pieces) else None
    )


def _piece(token: re.Match[str], flags: str) -> Translation:
    text = token[0]
    if token["back"]:
        group = text[1:].removeprefix("k<").removesuffix(">")
        return Translation(rf"(?({group})\g<{group}>)", None)  # a group that took no part matches nothing
    if text in ("(?=", "(?!", "(?<=", "(?<!"):
        return Translation(text, None)
    if text in ("^", "$") and "m" in flags:
        return Translation(f"(?{'<' if text == '^' else ''}![^{_LINE_ENDS}])", None)
    if text == "$":
        return Translation(r"\Z", r"\z")
    if text == r"\b":
        return Translation(f"(?:{_BOUNDARY})", r"(?-u:\b)")
    if text == r"\B":
        return Translation(f"(?!{_BOUNDARY})", None)
    if token["set"]:
        text = _set(text[1:-1])
    elif text == ".":
        text = f"[{_ALL}]" if "s" in flags else f"[^{_LINE_ENDS}]"
    elif text in ("[", "\\"):
        raise ValueError(f"a {text} is left open. Write \\{text} for the character itself")
    elif not (token["open"] or token["repeat"] or text in (")", "|", "^")):
        text = f"[{_member(text)}]"
    return Translation(text, text)


def _set(inside: str) -> str:
    negated = inside.startswith("^")
    members = "".join(_members(re.findall(f"(?s){_ESCAPE}|.", inside.removeprefix("^"))))
    if not members:
        negated, members = not negated, _ALL
    return f"[{'^' if negated else ''}{members}]"


def _members(parts: list[str]) -> Iterator[str]:
    while parts:
        if len(parts) >= 3 and parts[1] == "-":
            low, high = _member(parts[0]), _member(parts[2])
            is_range = not (_is_class(parts[0]) or _is_class(parts[2]))
            yield f"{low}{'-' if is_range else _member('-')}{high}"
            del parts[:3]
        else:
            yield _member(parts.pop(0))


def _is_class(text: str) -> bool:
    return text[1:] in _SETS or text[:3] in (r"\p{", r"\P{")


def _member(text: str) -> str:
    """One character or class, as both engines write it inside brackets."""
    if _is_class(text):
        return _SETS.get(text[1:], text)
    if len(text) > 2:
        code = ord(text[2]) % 32 if text[1] == "c" else int(text[2:].strip("{}"), 16)
    elif len(text) == 2 and text[1].isascii() and text[1].isalnum():
        if text[1] not in _CONTROLS:
            raise ValueError(f"{text} has no meaning in a JavaScript pattern")
        code = ord(_CONTROLS[text[1]])
    else:
        code = ord(text[-1])
    return rf"\U{code:08x}"


def _check_repeats(tokens: list[re.Match[str]]) -> None:
    """Refuses what the other engines would read in their own way, such as `(?i)` and `a++`, or unroll for ever."""
    sizes, last = [0], 0  # the unrolled size of each open group, and of what a repeat here would repeat
    for token in tokens:
        if token["repeat"]:
            if not last:
                raise ValueError(f"the {token[0]} at position {token.start() + 1} has nothing to repeat")
            sizes[-1] += last * int(token["count"] or 1)
            last = 0
        elif token["open"]:
            sizes.append(0)
            last = 0
        else:
            last = sizes.pop() + 1 if token[0] == ")" and len(sizes) > 1 else int(token[0] not in _NOT_REPEATABLE)
            sizes[-1] += last
        if sizes[-1] > _MOST_REPEATS:
            raise ValueError(f"its repeats come to over {_MOST_REPEATS:,} characters. Use min and max for lengths")
