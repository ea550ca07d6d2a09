"""Which drawn forms count as a character of the target."""

import unicodedata
from functools import cache

# Forms that mean the same in a picture, or that no eye could tell apart without their context.
_ALIKE = (
    "'‘’`´ʼ′",
    '"“”„″「」『』',
    "-‐‑‒–—―−",
    "~〜∼",
    "·•・∙‧",
    ".。",
    ",、",
    "×xX",
    "[【",
    "]】",
    "0Oo〇",
)
_READ_AS = {"I": "l|", "l": "I|", "一": "-—−_", "口": "□", "—": "一", "〇": "○"}


def characters_of(region: str) -> list[str]:
    """Those that are drawn: no spaces or joiners, and an accent together with its letter."""
    composed = unicodedata.normalize("NFC", region)
    return [c for c in composed if not c.isspace() and not _is_invisible(c)]


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or "\ufe00" <= character <= "\ufe0f"


@cache
def accepted(character: str) -> frozenset[str]:
    """In either case and width."""
    plain = unicodedata.normalize("NFKC", character)
    forms = {character, plain, plain.lower(), plain.upper(), *_READ_AS.get(plain, "")}
    forms.update(*(group for group in _ALIKE if plain in group))
    wide = {chr(ord(form) + 0xFEE0) for form in forms if len(form) == 1 and "!" <= form <= "~"}
    return frozenset(forms | wide | ({"￥"} if plain == "¥" else set()))


def as_asked(reading: str, target: str) -> str:
    """`reading`, with each form of one of the target's characters written as the target has it."""
    forms = {form: character for character in target for form in accepted(character)}
    return "".join(c if c in target else forms.get(c, c) for c in reading)
