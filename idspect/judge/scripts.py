"""Which scripts can be judged. A letter that OCR does not know is never found."""

from collections.abc import Iterable

from common.console import warn
from common.errors import require
from common.text.characters import describe, is_ideograph
from idspect.judge.evidence import form_ids

LISTED = 5
_warned_of: set[str] = set()


def _letters(regions: Iterable[str]) -> tuple[list[str], list[str]]:
    """All of them, and the unknown ones. An ideograph can be judged by its components."""
    letters = [character for region in regions for character in region if character.isalnum()]
    return letters, [c for c in letters if not (is_ideograph(c) or any(form_ids(c)))]


def _cause(unknown: Iterable[str]) -> str:
    listed = describe("".join(dict.fromkeys(unknown))[:LISTED])
    return f"the Inspector reads Chinese, Japanese and most Latin letters, and not {listed}"


def check_can_judge(picture: object, regions: Iterable[str]) -> None:
    """A verdict on a text in another script would be a false one."""
    letters, unknown = _letters(regions)
    require(2 * len(unknown) <= len(letters), f"the target of {picture}: {_cause(unknown)}")


def warn_of_unknown(regions: Iterable[str]) -> None:
    """Once a letter. It costs all pictures of a group the same, so training may go on."""
    if new := [c for c in _letters(regions)[1] if c not in _warned_of]:
        _warned_of.update(new)
        warn(f"{_cause(new)}. These count as missing")
