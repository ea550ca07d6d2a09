"""The spans of a prompt that stand in quotes."""

import re
from collections.abc import Collection

# An apostrophe is no quote: single quotes open only after, and close only before, a non-letter.
_LATIN = "A-Za-zÀ-ɏ"
_QUOTED = re.compile(
    rf"""
    "([^"]*)" | “([^“”]*)” | 「([^「」]*)」 | 『([^『』]*)』
    | ‘((?:[^‘’]|’(?=[{_LATIN}]))*)’(?![{_LATIN}])
    | (?<![{_LATIN}0-9])'(?!\s|\d\ds\b)
      ((?:[^'"“”]|(?<=[{_LATIN}0-9])'(?=[{_LATIN}]))*)(?<!\s)'(?![{_LATIN}])
    """,
    re.VERBOSE,
)


def quoted_spans(prompt: str) -> list[str]:
    """The non-blank spans in straight, curly or corner quotes, in order."""
    return list(filter(None, map(_inside, _QUOTED.finditer(prompt))))


def without_quoted_spans(prompt: str, only: Collection[str] | None = None) -> str:
    return _QUOTED.sub(lambda m: " " if only is None or _inside(m) in only else m[0], prompt)


def _inside(quotation: re.Match) -> str:
    return quotation[quotation.lastindex or 0].strip()
