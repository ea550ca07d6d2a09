"""The names that published benchmarks give to a prompt and its text."""

from collections.abc import Collection
from typing import Any, NamedTuple


class Layout(NamedTuple):
    prompt: str
    text: str = ""  # without it, the prompt's quotes
    section: tuple[str, str] | None = None  # a column, and its value in the rows that ask for text


_ONEIG = "category", "Text_Rendering"
LAYOUTS = (
    Layout("prompt_en", "text_content", _ONEIG),
    Layout("prompt_cn", "text_content", _ONEIG),
    Layout("combined_caption"),  # LeX-Bench. Its `caption` does not name the text
    Layout("enhanced_caption"),
    Layout("annotation", "raw_text"),  # TextAtlas
    Layout("short_description", section=("type", "text")),  # TIIF-Bench
)


def has_column(names: Collection[str], column: str) -> bool:
    return column in names or (column == "prompt" and any(it.prompt in names for it in LAYOUTS))


def with_our_names(row: dict[str, Any]) -> dict[str, Any]:
    layout = None if "prompt" in row else next((it for it in LAYOUTS if it.prompt in row), None)
    if not layout:
        return row
    names = {layout.prompt: "prompt"}
    if layout.text and "text" not in row:
        names[layout.text] = "text"
    row = {names.get(name, name): value for name, value in row.items()}
    column, wanted = layout.section or ("", "")
    return {"text": [], **row} if row.get(column, wanted) != wanted else row


def quotes_titles(row: dict[str, Any]) -> bool:
    """OneIG-Bench asks for what is in 《》, too."""
    return row.get(_ONEIG[0]) == _ONEIG[1]
