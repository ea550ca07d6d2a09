"""The benchmarks' formulas, with their quirks: published figures depend on those."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from scipy.optimize import linear_sum_assignment

from common.errors import InputError
from common.io.endpoint import CallFailed, json_field

_NOT_COUNTED = re.compile(r"[^\u4e00-\u9fa5a-zA-Z0-9\sàâäéèêëîïôöùûüçÀÂÄÉÈÊËÎÏÔÖÙÛÜÇ]")
# A straight quote ends at its twin. A curly one never ends.
_QUOTED_OR_PAUSE = re.compile(r"""(["'])(.*?)(?:\1|\Z)|[“‘〝](.*)|[，。！？,]""", re.DOTALL)
# Whatever follows a word's last ideograph is lost.
_PIECES = re.compile(r"[\u4e00-\u9fff]|[^\u4e00-\u9fff]+(?=[\u4e00-\u9fff])")


def anytext_ned(reading: str, target: str, dictionary: Collection[str] | None = None) -> float:
    """Characters outside the dictionary all count as one and the same."""
    ours, theirs = (
        [c if dictionary is None or c in dictionary else "" for c in text]
        for text in (reading, target)
    )
    return 1 - Levenshtein.distance(ours, theirs) / (max(len(ours), len(theirs)) + 1e-5)


def longtext_counts(transcript: str, reference: str, chinese: bool) -> tuple[int, int]:
    """The reference's words or characters that were found, in any order, and their total."""

    def units(text: str) -> Counter[str]:
        text = _NOT_COUNTED.sub("", text)
        return Counter("".join(text.split()) if chinese else text.lower().split())

    return (units(transcript) & units(reference)).total(), units(reference).total()


def marked_transcript(answer: str) -> str:
    """From TextPecker's answer. Its script salvages broken JSON, but without the markers."""
    with suppress(CallFailed):
        return json_field(answer, "recognized_text")
    for ending in (r'(?:,\s*"[^"]*"|\s*\})', ""):
        if found := re.search(rf'"recognized_text"\s*:\s*"(.*?)"{ending}', answer, re.DOTALL):
            return re.sub("<[^>]*>", "", found[1])
    # Not CallFailed: the endpoint is alive, however many pictures it cannot read.
    raise InputError(f"the answer has no whole `recognized_text`: {answer[:200]}")


def _cleaned(transcript: str) -> str:
    for escaped, plain in [("\\\\", "\\"), ("\\n", "\n"), ('\\"', '"'), ("\\'", "'")]:
        transcript = transcript.replace(escaped, plain)
    if sum(map(transcript.count, "\"'“‘〝")) < 2:
        return " ".join(re.sub("[，。！？,]", " ", transcript).split())
    kept = _QUOTED_OR_PAUSE.sub(lambda m: m[m.lastindex] if m.lastindex else " ", transcript)
    return " ".join(kept.split())


def quality(transcript: str, weight: float = 1) -> float:
    """TextPecker's Qua.: 1 − weight · the share of # among the characters, brackets included."""
    characters = _cleaned(transcript).replace(" ", "")
    return max(1 - weight * characters.count("#") / len(characters), 0) if characters else 0


def semantic(transcript: str, target: str) -> float:
    """TextPecker's Sem.: words and ideographs matched one to one, in any order."""
    transcript = re.sub("[<>]", "", _cleaned(transcript))
    if "#" in target:  # a fault's marker must not match it
        usable = ["$"] if "$" not in target else [sign for sign in "&￥" if sign in target]
        transcript = transcript.replace("#", [*usable, "#"][0])
    read, wanted = (
        [piece for word in text.lower().split(" ") for piece in _PIECES.findall(word) or [word]]
        for text in (transcript, target)
    )
    costs = cdist(read, wanted, scorer=Levenshtein.normalized_distance, dtype=float)
    matched = costs[linear_sum_assignment(costs)].sum()
    return float(1 - (matched + abs(len(read) - len(wanted))) / max(costs.shape))
