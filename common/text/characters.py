"""How texts are compared, and which characters count as Chinese."""

import unicodedata
from functools import cache

from common.text.spelling import as_asked


def normalize(text: str) -> str:
    """The one rule for targets and readings: NFKC, no whitespace, lower case."""
    return "".join(unicodedata.normalize("NFKC", text).lower().split())


def ned(reading: str, target: str) -> float:
    """1 − Levenshtein / the longer length, whatever form a character has. Higher is better."""
    from rapidfuzz.distance import Levenshtein  # `idspect decompose` need not wait for it

    return Levenshtein.normalized_similarity(
        normalize(as_asked(reading, target)), normalize(target)
    )


def is_ideograph(character: str) -> bool:
    return (
        "\u4e00" <= character <= "\u9fff"
        or "\u3400" <= character <= "\u4dbf"
        or "\uf900" <= character <= "\ufaff"
        or "\U00020000" <= character <= "\U0003ffff"
    )


@cache
def gb2312(level: int | None = None) -> str:
    """GB 2312's ideographs: the 3,755 common ones (level 1), the 3,008 others (2), or all."""
    rows = {1: range(0xB0, 0xD8), 2: range(0xD8, 0xF8), None: range(0xB0, 0xF8)}[level]
    cells = (bytes([row, cell]) for row in rows for cell in range(0xA1, 0xFF))
    return "".join(filter(is_ideograph, (cell.decode("gb18030") for cell in cells)))


def describe(characters: str) -> str:
    """Name characters by code point too, since a terminal may not draw them either."""
    return ", ".join(f"{character} (U+{ord(character):04X})" for character in characters)
