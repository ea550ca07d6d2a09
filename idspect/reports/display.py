"""Trees and tables for the terminal."""

from collections.abc import Mapping

from rich.table import Column, Table
from rich.tree import Tree

from common.console import stdout
from common.errors import require
from idspect.judge.results import Report
from idspect.lexicon.ids import Node
from idspect.lexicon.table import Lexicon, ideographs


def print_trees(text: str, lexicon: Lexicon) -> None:
    def grow(branch: Tree, node: Node) -> Tree:
        for part in node.parts:
            grow(branch.add(f"{part.token}  {part.name}".rstrip()), part)
        return branch

    require(ideographs(text), f"“{text}” has no Chinese characters, and only those have components")
    for character in ideographs(text):
        root = lexicon.tree(character)
        stdout.print(f"{character} = {' '.join(root.tokens())}", style="bold", soft_wrap=True)
        if root.parts:
            stdout.print(grow(Tree(root.token), root))


def print_report(report: Report) -> None:
    stdout.print(f"OCR reads: {' / '.join(report.lines) or 'nothing'}")
    columns = "box", "expected", "read as", "quality", "differs in"
    table = Table(*columns, Column("components", overflow="fold"))
    for glyph in report.glyphs:
        table.add_row(
            " ".join(map(str, glyph.box)),
            glyph.expected,
            glyph.character or "no character",
            f"{glyph.quality:.2f}",
            " ".join(glyph.differs),
            "".join(glyph.ids),
            style="red" if glyph.is_faulty else None,
        )
    if report.glyphs:
        stdout.print(table)
    stdout.print("  ".join(f"{name} {value:.3f}" for name, value in report.scores.items()))


def print_measures(measures: Mapping[str, Mapping[str, float]]) -> None:
    table = Table("", *(name.replace("_", " ") for name in next(iter(measures.values()))))
    for name, values in measures.items():
        table.add_row(name, *(f"{value:.3f}" for value in values.values()))
    stdout.print(table)
