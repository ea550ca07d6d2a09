"""The text that a row asks for, as one string per region."""

import ast
import re
from typing import Any

from common.errors import InputError, require
from common.io.layouts import quotes_titles
from common.io.tables import Row, parse_json
from common.text.characters import normalize
from common.text.quotes import lines_of, quoted_spans

MAX_PROMPT_LENGTH = 20_000  # characters, of a prompt and of its target
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\0\x1b]")
_LIKE_TEXT = re.compile(
    r"(?:^|[_ ])(?:texts|targets|words?|txt)$|.[_ ]text$|^(?:text|target)[_ ]?\d"
)
# A list in a cell, as JSON, Python or NumPy prints it. NumPy leaves out the commas.
_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_ITEM = re.compile(rf"{_STRING}|-?\d[\d.]*+")
_ITEMS = rf"\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+"
_LIST = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)")
_LIST_START = re.compile(rf"""\[\s*(?:\]$|(?:[\d.]+,\s*)*["'“‘])|\(\s*{_STRING},|\[[\d.]+,\s*\d""")


def target_of(row: Row, required: bool = True) -> tuple[str, ...]:
    """`text` or `target`, else every quoted span of `prompt`. An empty list says there is none."""
    given = [_listed(row.get(name)) for name in ("text", "target")]
    text, target = map(as_regions, given)
    require(not text or not target or text == target, "`text` and `target` differ; keep one")
    prompt, regions = _checked(str(row.get("prompt") or "")), text or target
    if not regions and [] not in given:
        regions = as_regions(quoted_spans(prompt, titles=quotes_titles(row)))
        for name in filter(_LIKE_TEXT.search, () if regions else row):
            require(not row[name], f"no target: if `{name}` holds it, name that column `text`")
    require(regions or not required, "no target: give `text`, or put the words to write in quotes")
    return regions


def as_regions(text: Any) -> tuple[str, ...]:
    """A list of strings, or a string with a region on each line."""
    if text is None:
        return ()
    text = _listed(text)
    text = lines_of(text) if isinstance(text, str) else text
    require(
        isinstance(text, list | tuple) and all(isinstance(region, str) for region in text),
        "`text` must be a string or a list of strings",
    )
    require(not _CONTROL.search(_checked("".join(text))), "the text has a control character")
    return tuple(region.strip() for region in text if normalize(region))


def _listed(cell: Any) -> Any:
    """The list that a string spells, if it does."""
    if not isinstance(cell, str) or not _LIST_START.match(_checked(cell).strip()):
        return cell
    require(_LIST.fullmatch(cell.strip()), "`text` starts like a list, but is not a valid one")
    try:
        return list(map(_unquoted, _ITEM.findall(cell)))
    except (ValueError, SyntaxError):
        raise InputError("`text` is a list with a broken \\ escape") from None


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    # Only JSON joins the two halves of a rare character, and only Python knows \x.
    is_json = item[0] == '"' and not re.search(r"\\[xU']", item)
    return parse_json(item) if is_json else ast.literal_eval(item)


def _checked(text: str) -> str:
    require(len(text) <= MAX_PROMPT_LENGTH, f"over {MAX_PROMPT_LENGTH} characters")
    require(not _SURROGATE.search(text), "half of a character, as left by a cut-off \\u escape")
    return text


def json_cell(cell: str, name: str) -> Any:
    """Nested lists of numbers. Python's tuples will do, too."""
    try:
        return parse_json(cell.replace("(", "[").replace(")", "]"))
    except (ValueError, RecursionError):
        raise InputError(f"`{name}` is not a valid JSON list") from None
