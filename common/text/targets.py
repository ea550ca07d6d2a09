"""The text that a row asks for, as one string per region."""

import re
from typing import Any

from common.errors import InputError, require
from common.io.tables import Row, parse_json
from common.text.characters import normalize
from common.text.quotes import quoted_spans

MAX_PROMPT_LENGTH = 20_000  # characters, of a prompt and of its target
_SURROGATE = re.compile("[\ud800-\udfff]")


def target_of(row: Row, required: bool = True) -> tuple[str, ...]:
    """`text` or `target`, else every quoted span of `prompt`."""
    text, target = as_regions(row.get("text")), as_regions(row.get("target"))
    require(not text or not target or text == target, "`text` and `target` differ; keep one")
    prompt = _checked(str(row.get("prompt") or ""))
    regions = text or target or tuple(quoted_spans(prompt))
    require(regions or not required, "no target: give `text`, or put the words to write in quotes")
    return regions


def as_regions(text: Any) -> tuple[str, ...]:
    """A list of strings, or a string with a region on each line."""
    if isinstance(text, str) and text.startswith('["'):  # a list in a CSV cell
        text = json_cell(text, "text")
    text = [] if text is None else text.split("\n") if isinstance(text, str) else text
    require(
        isinstance(text, list | tuple) and all(isinstance(region, str) for region in text),
        "`text` must be a string or a list of strings",
    )
    _checked("".join(text))
    return tuple(region.strip() for region in text if normalize(region))


def _checked(text: str) -> str:
    require(len(text) <= MAX_PROMPT_LENGTH, f"over {MAX_PROMPT_LENGTH} characters")
    require(not _SURROGATE.search(text), "half of a character, as left by a cut-off \\u escape")
    return text


def json_cell(cell: str, name: str) -> Any:
    try:
        return parse_json(cell)
    except (ValueError, RecursionError):
        raise InputError(f"`{name}` is not a valid JSON list") from None
