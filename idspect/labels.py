"""Pictures that a user has labelled: as a whole, or character by character."""

import re
from dataclasses import dataclass
from pathlib import Path

from common.errors import require
from common.io.tables import Row, load_records
from common.text.spelling import characters_of
from common.text.targets import as_regions, target_of
from idspect.manifests import Item, image_of

VERDICTS = dict.fromkeys("sound pass passed good ok true yes 1".split(), False)
VERDICTS |= dict.fromkeys("faulty fail failed bad malformed wrong false no 0".split(), True)
_MARKED = re.compile(r"\[(.)\]|\{(.)\}|(.)")


@dataclass(frozen=True)
class Labelled(Item):
    is_faulty: bool | None
    faults: tuple[bool | None, ...]  # for each character; None where that is not known


def read_labelled(path: Path) -> list[Labelled]:
    """A manifest with a `verdict`, or with `marked`: the text, with [X] faulty and {X} unsure."""

    def convert(row: Row) -> Labelled:
        word = "" if row.get("verdict") is None else str(row["verdict"]).strip().lower()
        require(not word or word in VERDICTS, f"`verdict` must be sound or faulty, not “{word}”")
        verdict, text = VERDICTS.get(word), target_of(row, required=not row.get("marked"))
        if not row.get("marked"):
            count = len(characters_of("".join(text)))
            known = None if verdict is None or (verdict and count > 1) else verdict
            return Labelled(image_of(row, path), text, verdict, (known,) * count)
        marked = as_regions(row["marked"])
        plain = tuple(_MARKED.sub(lambda mark: mark[mark.lastindex or 0], x) for x in marked)
        require(not text or text == plain, "`marked` without its marks differs from `text`")
        marks = _MARKED.finditer("".join(characters_of("".join(marked))))
        faults = tuple((True, None, False)[(mark.lastindex or 0) - 1] for mark in marks)
        require(verdict is not False or True not in faults, "`marked` has faults, but is sound")
        return Labelled(image_of(row, path), plain, verdict or True in faults, faults)

    rows = load_records(path, "image", convert)
    unlabelled = [row.image.name for row in rows if row.is_faulty is None]
    require(
        len(unlabelled) in (0, len(rows)), f"{path}: no verdict for {', '.join(unlabelled[:5])}"
    )
    return [] if unlabelled else rows
