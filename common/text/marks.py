"""What one quotation mark may be, judging by its neighbours: an opening, a close, or neither.

Each role has a cost. `quotes` adds them up over the ways to read a whole prompt.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

SINGLE, DOUBLE, TITLE, LABEL = "single", "double", "title", "label"
# A family's marks may close each other, as people mix them: those that open, close, or do both.
_FAMILIES = {
    SINGLE: (["‘", "‚"], ["’"], ["'", "＇", "`", "′"]),
    DOUBLE: (["“", "„", "‟", "〝", "❝"], ["”", "〞", "〟", "❞"], ['"', "＂", "″", "&quot;"]),
    "typewriter": (["``", "‘‘"], ["’’"], ["''"]),
    "corner": (["「", "｢", "﹁"], ["」", "｣", "﹂"], []),
    "hollow corner": (["『", "﹃"], ["』", "﹄"], []),
    "guillemet": (["«"], ["»"], []),
    TITLE: (["《", "〈"], ["》", "〉"], []),
    LABEL: (["【"], ["】"], []),
}
_KINDS = {
    sign: (family, direction)
    for family, groups in _FAMILIES.items()
    for direction, signs in zip((1, -1, 0), groups, strict=True)
    for sign in signs
}
SIGNS = "|".join(sorted(_KINDS, key=len, reverse=True))
SIGN_CHARACTERS = "".join(sign for sign in _KINDS if len(sign) == 1)
_MARK = re.compile(rf"""\\(?=["'])(.)|({SIGNS})""")  # \" is left over from JSON
_LONE_MARK = re.compile(_MARK.pattern.replace("''|", "").replace("’’|", ""))
REACH = 40  # characters that are looked at on each side

WORD = r"[^\W_\u2e80-\ud7ff\uf900-\uffff\U00020000-\U0003ffff]"  # in a script with spaces
_ARTICLE = r"\b(?:an?|the|this|these|each|every|one|two|some|its|his|her|their|my|our)"
_SAYS = r"\b(?:says?|saying|reads|spells?|words?|text|titled|labell?ed)\b|[写印刻绣标][着有上]"
_ANNOUNCES = (
    rf"(?:{_SAYS}|\b(?:reading|title|letters?)\b|写|字|(?:题|名|文字|内容)[为是叫]?)[\s:：,，]*$"
)
# What follows a quotation, and seldom a measure or an owner.
_LINK = (
    r"(?:and|or|in|on|at|to|of|by|is|are|as|an?|the|with|for|from|over|under|above|below|near|next"
    r"|across|against|along|behind|beside|beneath|that|which|while|written|hangs|stands|appears"
    r"|printed|painted|displayed|engraved|carved|prominently|clearly)\b"
)
_NUMBER = r"(?<![\d.])\d{1,3}(?:[.,/]\d+)?[½¼¾]?"
_FIRST_SIDES = rf"(?:{_NUMBER}\s?(?:{SIGNS})?\s?(?:[x×*-]|by)?\s?)*"
_JOINED_BY_N = r"\b(?:rock|fish|mac|guns|salt|pick|shake|surf|rhythm|drum|cookies|sweet|chips?)\s$"
CLIPPED = r"(?:\d\ds?|n|em|till?|tis|twas|cause|bout|round)\b"


class Cost(NamedTuple):
    amount: float
    is_doubtful: bool = False  # a reading with such a role can rival another, but never stands


NATURAL, ODD, UNUSUAL = Cost(0), Cost(1), Cost(2)
DOUBTFUL, FAR_FETCHED = Cost(2, True), Cost(3, True)


@dataclass
class Mark:
    sign: str
    family: str
    direction: int  # 1 if its shape opens, -1 if it closes, and 0 if it is straight
    start: int
    end: int
    before: str
    after: str

    def follows(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.before, re.IGNORECASE))

    def precedes(self, pattern: str) -> bool:
        return bool(re.match(pattern, self.after, re.IGNORECASE))

    @cached_property
    def is_announced(self) -> bool:
        return self.follows(_ANNOUNCES)

    @cached_property
    def _is_told_by_shape(self) -> bool:
        """Unlike marks that keyboards and autocorrection turn around."""
        return not _FAMILIES[self.family][2]

    @cached_property
    def _precedes_noun(self) -> bool:
        return self.precedes(rf"[ -](?!{_LINK}){WORD}")

    @cached_property
    def _is_evident_measure(self) -> bool:
        """a 12" pizza, 5'11", 8" x 10"."""
        led = self.follows(rf"{_ARTICLE} {_FIRST_SIDES}{_NUMBER}$") and self._precedes_noun
        second = self.follows(rf"\d(?:['’′]\s?|(?:{SIGNS})\s?(?:[x×*]|by)\s?){_NUMBER}$")
        first = self.follows(f"{_NUMBER}$") and self.precedes(
            rf"\s?(?:[x×*]|by)\s?{_NUMBER}(?:{SIGNS})"
        )
        return first or led or (second and self._precedes_noun)

    @cached_property
    def opening(self) -> Cost | None:
        if self._is_told_by_shape:
            is_text = self.is_announced or self.family not in (TITLE, LABEL)
            return None if self.direction < 0 else NATURAL if is_text else DOUBTFUL
        if self.family == SINGLE and self.precedes(CLIPPED) and not self.is_announced:
            if self.follows(f"{WORD}$"):
                return None
            if self.precedes("n['’] "):
                return None if self.follows(_JOINED_BY_N) else NATURAL
            if not self.precedes(r"\w+['’](?!\w)"):  # as in '45s'
                if self.precedes(rf"\d\ds (?-i:[a-z])|(?:(?!{SIGNS}).)*(?:{_SAYS})"):
                    return DOUBTFUL
                return NATURAL if self.precedes(r"\d\d\b") else ODD
        if self.direction > 0:
            return NATURAL
        is_free = self.is_announced or self.follows(r"(?:^|[\s(（:：、，])$")
        is_loose = self.precedes(r"[\s,.;:!?)，。；：！？、）]|$")
        if self.direction < 0:
            return UNUSUAL if is_free and not is_loose else None
        if self.follows(f"{WORD}$"):
            return None if is_loose or self.family == SINGLE else UNUSUAL if is_free else DOUBTFUL
        return NATURAL if not is_loose else ODD if is_free else DOUBTFUL

    @cached_property
    def closing(self) -> Cost | None:
        if self._is_told_by_shape:
            return NATURAL if self.direction < 0 else None
        is_glued, is_loose = self.precedes(WORD), self.follows(r"\s$")
        if self.family == SINGLE and is_glued and (is_loose or self.follows(f"{WORD}$")):
            return None
        owns = self.family == SINGLE and self.follows(f"{_ARTICLE} (?-i:[a-z]+s)$")
        if self._is_evident_measure or (owns and self._precedes_noun):
            return DOUBTFUL
        if self.direction < 0:
            return NATURAL
        leads_on = self.precedes(r"(?![和与及或的字在])\w")
        if self.direction > 0:
            return None if is_loose or leads_on else UNUSUAL
        if is_loose:
            return None if is_glued else ODD if self.precedes(r"\W|$") else DOUBTFUL
        if leads_on and self.follows("[写印刻绣标][着有][:：]?$"):
            return DOUBTFUL
        return ODD if is_glued or (leads_on and self.follows("[说道][:：]?$")) else NATURAL

    def plain(self, opener: "Mark | None") -> Cost | None:
        """As an apostrophe, feet or inches, inside the quotation that `opener` began, if any."""
        if self.family == LABEL:  # these also head the parts of a prompt
            return None if self.direction > 0 and self.is_announced else Cost(0.25)
        if self._is_told_by_shape:
            return None
        if self.family == SINGLE and (apostrophe := self._apostrophe(opener)):
            return apostrophe
        if not self.follows(r"[\d½¼¾]$"):
            return None
        if self._is_evident_measure:
            return NATURAL
        if opener:
            is_first = re.fullmatch(_NUMBER, opener.after[: self.start - opener.end])
            is_other_shape = opener.direction > 0 and not self.direction
            is_inside = is_other_shape or (is_first and self._precedes_noun) or self.precedes(SIGNS)
            return ODD if is_inside else DOUBTFUL
        if self._may_end_unopened or not self.follows(f"{_NUMBER}$"):
            return DOUBTFUL
        return NATURAL if self._precedes_noun else UNUSUAL

    @cached_property
    def _may_end_unopened(self) -> bool:
        return self.follows(rf"(?:{_SAYS})(?:(?!{SIGNS}|{_ARTICLE} \S+$).)*$")

    def _apostrophe(self, opener: "Mark | None") -> Cost | None:
        if self.follows(f"{WORD}$") and self.precedes(WORD):
            return NATURAL
        if self.follows(r"\S$") and self.precedes(r"s\b(?!['’])"):
            return NATURAL
        if self.precedes("n['’] ") or self.follows(" ['‘’]n$"):
            is_letter = not opener and self.follows(rf"(?:{_SAYS}|letters?|\b{_LINK}) (?:.n)?$")
            return None if is_letter else NATURAL
        if self.precedes(CLIPPED):
            is_number = opener and self.precedes(r"\d\d\b") and not self.follows(r"\b(?:of|in) $")
            return DOUBTFUL if self.is_announced else UNUSUAL if is_number else NATURAL
        if not self.follows(rf"{WORD}(?:[sxz]|in)$|\b(?:o|ol|n|an)$"):
            return FAR_FETCHED if self.follows(r"[^\W\d]$") else None
        if not opener:
            return ODD if self._precedes_noun and not self._may_end_unopened else FAR_FETCHED
        word = re.split(r"[^\w.-]", self.before)[-1]
        goes_on = self._precedes_noun or self.precedes(" (?-i:[A-Z])")
        is_alike = word[:1].isupper() == self.after[1:2].isupper()
        return ODD if (goes_on and is_alike) or self.precedes("['’]") else DOUBTFUL


def marks_in(text: str) -> list[Mark]:
    text = re.sub(r"\s", " ", text)
    is_paired = len(re.findall("''|``|‘‘|’’", text)) % 2 == 0  # not so in 'Keep on Truckin''
    return [
        Mark(
            found[1] or found[2],
            *_KINDS[found[1] or found[2]],
            *found.span(),
            text[max(found.start() - REACH, 0) : found.start()],
            text[found.end() : found.end() + REACH],
        )
        for found in (_MARK if is_paired else _LONE_MARK).finditer(text)
    ]
