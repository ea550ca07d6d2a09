"""Many inspections as one page that needs no other file, the worst first."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from jinja2 import Environment, PackageLoader
from rich.progress import track

from common.console import console
from common.io.files import write_text
from common.text.fonts import default_face
from idspect.judge.results import Report
from idspect.lexicon.table import Lexicon
from idspect.reports.drawing import draw_report

FONT_SLOT = "FONT_IN_BASE64"
DRAWN = 300  # pictures; the better ones get a row each


class Inspected(NamedTuple):
    image: Path
    text: tuple[str, ...]
    report: Report


def write_html(
    path: Path, inspected: Sequence[Inspected], errors: Sequence[str], lexicon: Lexicon
) -> None:
    def as_jpeg(entry: Inspected) -> str:
        buffer = io.BytesIO()
        draw_report(entry.image, entry.report, lexicon).save(buffer, "JPEG", quality=85)
        return base64.b64encode(buffer.getvalue()).decode()

    ranked = sorted(inspected, key=lambda entry: entry.report.rating)
    drawings = list(map(as_jpeg, track(ranked[:DRAWN], "drawing", console=console)))
    templates = Environment(loader=PackageLoader("idspect", "data"), autoescape=True)
    page = templates.get_template("report.html").render(
        ranked=ranked,
        drawings=drawings,
        errors=errors,
        mean=fmean(entry.report.rating for entry in ranked) if ranked else None,
        passed=sum(entry.report.passed for entry in ranked),
    )
    # The machines that score pictures often have no Chinese font.
    font = base64.b64encode(default_face().subset(page)).decode()
    write_text(path, page.replace(FONT_SLOT, font, 1))
