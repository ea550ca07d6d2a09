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
    columns = "box", "expected", "status", "score", "read as", "differs in"
    table = Table(*columns, Column("components", overflow="fold"))
    glyphs = {(glyph.box, glyph.expected): glyph for glyph in report.glyphs}
    rows: list[tuple] = [(c.box, c.expected, c.status, c.score) for c in report.characters]
    rows += [
        (g.box, None, "malformed" if g.is_malformed else "sound", g.quality)
        for g in report.glyphs
        if not g.expected
    ]
    for box, expected, status, score in rows:
        cells = [" ".join(map(str, box or ())), expected, status, f"{score:.2f}"]
        if glyph := box and glyphs.get((box, expected)):
            tokens = "".join(glyph.ids) if glyph.is_faulty else ""
            cells += glyph.character or "no character", " ".join(glyph.differs), tokens
        table.add_row(*cells, style=None if status == "sound" else "red")
    if rows:
        stdout.print(table)
    for title, texts in ("Inserted", report.inserted), ("Stray", report.stray):
        if texts and report.characters:
            stdout.print(f"{title}: {' / '.join(texts)}")
    numbers = (f"{name} {value:.3f}" for name, value in report.scores.items())
    stdout.print(*numbers, "passed" if report.passed else "not passed", sep="  ")


def print_measures(measures: Mapping[str, Mapping[str, float]]) -> None:
    table = Table("", *(name.replace("_", " ") for name in next(iter(measures.values()))))
    for name, values in measures.items():
        cells = (f"{x:.3f}" if isinstance(x, float) else str(x) for x in values.values())
        table.add_row(name, *cells)
    stdout.print(table)
