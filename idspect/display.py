"""Trees and tables for the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table
from rich.tree import Tree

from common.errors import require
from idspect.ids import Node
from idspect.lexicon import Lexicon, ideographs

if TYPE_CHECKING:
    from idspect.inspector import Report

_output = Console(markup=False, highlight=False, emoji=False)


def print_trees(text: str, lexicon: Lexicon) -> None:
    def grow(branch: Tree, node: Node) -> Tree:
        for part in node.parts:
            grow(branch.add(f"{part.token}  {part.name}".rstrip()), part)
        return branch

    require(ideographs(text), f"“{text}” has no Chinese characters, and only those have components")
    for character in ideographs(text):
        root = lexicon.tree(character)
        _output.print(f"{character} = {' '.join(root.tokens())}", style="bold", soft_wrap=True)
        if root.parts:
            _output.print(grow(Tree(root.token), root))


def print_report(report: "Report") -> None:
    _output.print(f"OCR reads: {' / '.join(report.lines) or 'nothing'}")
    table = Table("box", "expected", "read as", "quality", Column("components", overflow="fold"))
    for glyph in report.glyphs:
        is_wrong = not glyph.character or (glyph.expected or glyph.character) != glyph.character
        table.add_row(
            " ".join(map(str, glyph.box)),
            glyph.expected,
            glyph.character or "no character",
            f"{glyph.quality:.2f}",
            "".join(glyph.ids),
            style="red" if is_wrong else None,
        )
    if report.glyphs:
        _output.print(table)
    scores = {
        name: getattr(report, name) for name in ("reward", "semantic", "structure", "quality")
    }
    _output.print("  ".join(f"{name} {x:.3f}" for name, x in scores.items() if x is not None))


def print_measures(measures: Mapping[str, Mapping[str, float]]) -> None:
    table = Table("lines", "exact IDS per glyph", "token similarity")
    for name, values in measures.items():
        table.add_row(name, f"{values['exact']:.3f}", f"{values['similarity']:.3f}")
    _output.print(table)
