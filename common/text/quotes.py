"""The spans of a prompt that stand in quotes.

All ways to pair its marks are weighed. One that is cheaper than every other, and leans on nothing
doubtful, is evident. Otherwise the user is asked: a guess would train on another text.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import repeat
from typing import NamedTuple

from common.errors import InputError
from common.text.marks import (
    CLIPPED,
    DOUBLE,
    NATURAL,
    SIGN_CHARACTERS,
    SIGNS,
    SINGLE,
    TITLE,
    WORD,
    Cost,
    Mark,
    marks_in,
)

MAX_DEPTH, MAX_MARKS = 3, 1000
NESTING, MIXED_SHAPES, EMPTY = 1, 0.5, 2  # costs
KEPT_STATES = 8
SHOWN = 60  # characters of a reading, in a message

_PLAIN_TEXT = rf"(?:[^{SIGN_CHARACTERS}&\\]++|&(?!quot;)|(?<={WORD})['’](?={WORD}))"
# Most prompts have only marks that can be nothing else, and need no weighing.
_CLEAR_END = r"(?=$|[,.;:](?!\w)| (?:in|on|and|above|below|beside|under|over|with|written) )"
_CLEAR_SPAN = re.compile(
    rf'"(?<!\S")(?!\s)({_PLAIN_TEXT}++)(?<!\s)(?:"{_CLEAR_END}|(?<!\d)"(?=\s))'
    rf"|'(?<!\S')(?=\w)(?!(?i:{CLIPPED}))({_PLAIN_TEXT}++)(?<!\s)'{_CLEAR_END}"
    rf"|“({_PLAIN_TEXT}++)(?<!\d)”"
)
_PLAIN = re.compile(f"{_PLAIN_TEXT}*+")
_A_KIND = re.compile(r"-(?:shaped|themed|inspired|style)\b|形的|风格的")
_LINE_BREAK = re.compile(r"\n|(?:\\{1,2}r)?\\{1,2}n")
_FILE_PATH = re.compile(r"\b[A-Za-z]:\\|\\(?![\\rn\"'])")


class Span(NamedTuple):
    start: int  # with its marks
    end: int
    text: str


class _Reading(NamedTuple):
    cost: float
    bounds: tuple[int, ...]  # the marks that open and close the outermost spans
    doubt: int | None  # the first mark whose role is doubtful


def quoted_spans(prompt: str, titles: bool = False) -> list[str]:
    """Each line of each outermost quotation. With `titles`, all that is in 《》 is one too."""
    spans = _spans(prompt, titles)
    for span in spans:
        if kind := _A_KIND.match(prompt, span.end):
            raise _unclear(f"[{span.text[:SHOWN]}]{kind[0]} may name a kind or a text to write")
    return [line for span in spans for line in lines_of(span.text)]


def without_quoted_spans(prompt: str, only: Collection[str] | None = None) -> str:
    """For prompts whose `text` may be given, so unclear quotes are no fault."""
    try:
        spans = _spans(prompt, titles=True)
    except InputError:
        texts = "|".join(map(re.escape, only or ()))
        return re.sub(f"(?:{SIGNS})(?:{texts})(?:{SIGNS})", " ", prompt)
    for start, end, text in reversed(spans):
        if only is None or text.strip() in only or all(line in only for line in lines_of(text)):
            prompt = f"{prompt[:start]} {prompt[end:]}"
    return prompt


def lines_of(text: str) -> list[str]:
    r"""People type a line break as \n, too. In C:\new it is none."""
    lines = text.split("\n") if _FILE_PATH.search(text) else _LINE_BREAK.split(text)
    return [line.strip() for line in lines if line.strip()]


def _spans(prompt: str, titles: bool) -> list[Span]:
    clear = [Span(*m.span(), m[1] or m[2] or m[3]) for m in _CLEAR_SPAN.finditer(prompt)]
    edges = [0, *(edge for span in clear for edge in span[:2]), len(prompt)]
    if all(map(_PLAIN.fullmatch, repeat(prompt), edges[::2], edges[1::2])):
        return clear
    marks = marks_in(prompt)
    if len(marks) > MAX_MARKS:
        raise _unclear(f"over {MAX_MARKS} quotation marks and apostrophes")
    for mark in marks if titles else ():
        if mark.family == TITLE and mark.direction > 0:
            mark.opening = NATURAL
    best, *rivals = _readings(prompt, marks)
    spans = _cut(prompt, marks, best)
    if rivals and rivals[0].cost <= best.cost:
        shown = (_show(_cut(prompt, marks, reading)) for reading in (best, rivals[0]))
        raise _unclear(f"the quotes can be read as {' or as '.join(shown)}")
    if best.doubt is not None:
        mark = marks[best.doubt]
        is_title = mark.family == TITLE
        raise _at(mark, "may name a work or a text to write" if is_title else "may lack its twin")
    if spans and spans[0].end - spans[0].start == len(prompt.strip()):
        inner = marks_in(spans[0].text)
        if any(mark.opening == NATURAL for mark in inner):
            raise _unclear("the whole prompt is in quotes, and has others inside")
    return spans


def _readings(prompt: str, marks: list[Mark]) -> list[_Reading]:
    """The two cheapest. A state is the marks that are open."""
    states: dict[tuple[int, ...], list[_Reading]] = {(): [_Reading(0, (), None)]}
    for number, mark in enumerate(marks):
        reached: dict[tuple[int, ...], dict[tuple[int, ...], _Reading]] = defaultdict(dict)
        for opened, readings in states.items():
            for after, cost, extra in _moves(prompt, marks, number, opened):
                for total, bounds, doubt in readings:
                    bounds += (number,) if bool(opened) != bool(after) else ()
                    doubt = number if doubt is None and cost.is_doubtful else doubt
                    new = _Reading(total + cost.amount + extra, bounds, doubt)
                    reached[after][bounds] = min(new, reached[after].get(bounds, new), key=_rank)
        if not reached:
            raise _at(mark, "has no twin")
        ranked = [(key, sorted(found.values(), key=_rank)[:2]) for key, found in reached.items()]
        states = dict(sorted(ranked, key=lambda s: s[1][0].cost + len(s[0]))[:KEPT_STATES])
    if () not in states:
        raise _at(marks[next(iter(states))[0]], "is never closed")
    return states[()]


def _rank(reading: _Reading) -> tuple[float, bool]:
    return reading.cost, reading.doubt is not None


def _moves(
    prompt: str, marks: list[Mark], number: int, opened: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], Cost, float]]:
    """For each role that a mark may have: what is open afterwards, and the costs."""
    mark, opener = marks[number], marks[opened[-1]] if opened else None
    is_kin = opener is not None and opener.family == mark.family
    # Other marks are part of the text. But single ones may be apostrophes, far apart.
    if opener and not is_kin and (opener.family, mark.family) != (SINGLE, DOUBLE):
        yield opened, NATURAL, 0
        return
    if plain := mark.plain(opener if is_kin else None):
        yield opened, plain, 0
    if mark.opening and len(opened) < MAX_DEPTH:
        yield (*opened, number), mark.opening, NESTING * is_kin * (mark.direction < 1)
    if opener and is_kin and mark.closing:
        is_mixed = abs(opener.direction) != abs(mark.direction)
        is_empty = not prompt[opener.end : mark.start]
        yield opened[:-1], mark.closing, MIXED_SHAPES * is_mixed + EMPTY * is_empty


def _cut(prompt: str, marks: list[Mark], reading: _Reading) -> list[Span]:
    spans = []
    for first, last in zip(reading.bounds[::2], reading.bounds[1::2], strict=True):
        start, end = marks[first].start, marks[last].end
        four = marks[first : last + 1]
        if len(four) == 4 and _is_twice(*four[:2]) and _is_twice(*four[2:]):
            first, last = first + 1, last - 1  # as CSV doubles them
        text = re.sub(r"""\\(["'])""", r"\1", prompt[marks[first].end : marks[last].start])
        spans.append(Span(start, end, text))
    return spans


def _is_twice(first: Mark, second: Mark) -> bool:
    return first.sign == second.sign and first.end == second.start


def _show(spans: list[Span]) -> str:
    return " + ".join(f"[{span.text[:SHOWN]}]" for span in spans[:5]) or "no text"


def _at(mark: Mark, fault: str) -> InputError:
    place = f"{mark.before[-15:]}{mark.sign}{mark.after[:15]}"
    return _unclear(f"the {mark.sign} in […{place}…] {fault}")


def _unclear(cause: str) -> InputError:
    return InputError(f"{cause}; mend the quotes, or give `text` ([] for none)")
