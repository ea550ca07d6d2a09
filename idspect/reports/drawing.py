"""An inspection as a picture: each glyph marked, and below, the trees of the faulty ones."""

from PIL import Image, ImageDraw

from common.ocr.pictures import ImageLike, to_pil
from common.text.fonts import default_face
from idspect.judge.results import Glyph, Report
from idspect.lexicon.table import Lexicon
from idspect.lexicon.trees import Branch, compare, outline, read_tree

WIDTH, MAX_HEIGHT, PAD = 900, 900, 16
CROP, NODE, LEVEL = 112, 40, 58  # pixels: a glyph's close-up, a tree's node, and its levels
EXPLAINED = 12  # glyphs, the worst first
GOOD, BAD, PALE_BAD, INK, FAINT = "#1a7f37", "#cf222e", "#ffebe9", "#1f2328", "#8c959f"


def draw_report(image: ImageLike, report: Report, lexicon: Lexicon) -> Image.Image:
    picture = to_pil(image)
    faulty = [glyph for glyph in report.glyphs if glyph.is_faulty]
    worst = sorted(faulty, key=lambda glyph: glyph.quality)[:EXPLAINED]
    numbered = list(enumerate((glyph for glyph in faulty if glyph in worst), 1))
    caption = "   ".join(f"{name} {value:.2f}" for name, value in report.scores.items())
    if missing := [fault.expected for fault in report.faults if not fault.box]:
        caption += f"   missing: {_legible(''.join(missing[:EXPLAINED]))}"
    if len(faulty) > EXPLAINED:
        caption += f"   (the worst {EXPLAINED} of {len(faulty)} faulty glyphs follow)"
    heading = Image.new("RGB", (WIDTH, 40), "white")
    _write(ImageDraw.Draw(heading), (PAD, 20), caption or "no Chinese characters found", 18, "lm")
    rows = [_explain(picture, number, glyph, lexicon) for number, glyph in numbered]
    return _stacked([_marked(picture, report, numbered), heading, *rows])


def _marked(picture: Image.Image, report: Report, numbered: list[tuple[int, Glyph]]) -> Image.Image:
    scale = min(WIDTH / picture.width, MAX_HEIGHT / picture.height, 4)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    marked = picture.resize(size, Image.Resampling.LANCZOS)
    draw = ImageDraw.Draw(marked)
    boxes = {glyph.box: glyph.is_faulty for glyph in report.glyphs}
    boxes |= {fault.box: True for fault in report.faults if fault.box}  # letters too
    for sides in sorted(boxes, key=boxes.__getitem__):
        box = [side * scale + 2 * way for side, way in zip(sides, (-1, -1, 1, 1), strict=True)]
        draw.rectangle(box, outline="white", width=3)  # on any ground
        draw.rectangle(box, outline=BAD if boxes[sides] else GOOD, width=2)
    for number, glyph in numbered:
        x, y = glyph.box[0] * scale - 2, max(glyph.box[1] * scale - 20, 0)
        draw.rectangle((x, y, x + 22, y + 18), BAD)
        _write(draw, (x + 11, y + 9), str(number), 15, "mm", "white")
    return marked


def _explain(picture: Image.Image, number: int, glyph: Glyph, lexicon: Lexicon) -> Image.Image:
    is_other = glyph.character and not glyph.is_malformed
    read = read_tree(lexicon.tokens(glyph.character or "") if is_other else glyph.ids)
    trees = {f"read as {_legible(glyph.character or 'no character')}": outline(read, lexicon)}
    if glyph.expected:
        titles = [f"expected {_legible(glyph.expected)}", *trees]
        trees = dict(zip(titles, compare(lexicon.tree(glyph.expected), read, lexicon), strict=True))
    widths = [max(_width(tree), 190) for tree in trees.values()]
    height = max(CROP + 26, 28 + LEVEL * max(map(_depth, trees.values()))) + 2 * PAD
    row = Image.new("RGB", (max(WIDTH, 200 + sum(widths) + 2 * PAD), height), "white")
    draw = ImageDraw.Draw(row)
    draw.line((PAD, 0, row.width - PAD, 0), FAINT)
    x0, y0, x1, y1 = glyph.box
    margin = (x1 - x0) // 12 + 1
    close_up = picture.crop((x0 - margin, y0 - margin, x1 + margin, y1 + margin))
    row.paste(close_up.resize((CROP, CROP), Image.Resampling.LANCZOS), (PAD, PAD + 26))
    _write(draw, (PAD, PAD + 8), f"{number}.  quality {glyph.quality:.2f}", 16, "lm", BAD)
    left = 200
    for (title, tree), width in zip(trees.items(), widths, strict=True):
        _write(draw, (left + width / 2, PAD + 8), title, 16, "mm")
        _draw_tree(draw, tree, left + width / 2, PAD + 28 + NODE / 2)
        left += width + PAD
    return row


def _draw_tree(draw: ImageDraw.ImageDraw, tree: Branch, x: float, y: float) -> None:
    left = x - sum(map(_width, tree.parts)) / 2
    for part in tree.parts:
        draw.line((x, y + NODE / 2, left + _width(part) / 2, y + LEVEL - NODE / 2), FAINT, 2)
        _draw_tree(draw, part, left + _width(part) / 2, y + LEVEL)
        left += _width(part)
    half = _node_width(tree) / 2
    fill, edge = (PALE_BAD, BAD) if tree.differs else ("white", FAINT)
    draw.rounded_rectangle((x - half, y - NODE / 2, x + half, y + NODE / 2), 6, fill, edge, 2)
    _write(draw, (x, y), _legible(tree.label), _type_size(tree), "mm", BAD if tree.differs else INK)


def _type_size(tree: Branch) -> int:
    return 26 if len(_legible(tree.label)) == 1 else 15


def _node_width(tree: Branch) -> int:
    text = default_face().at(_type_size(tree)).getlength(_legible(tree.label))
    return max(NODE, round(text) + 12)


def _width(tree: Branch) -> int:
    return max(_node_width(tree) + 8, sum(map(_width, tree.parts)))


def _depth(tree: Branch) -> int:
    return 1 + max(map(_depth, tree.parts), default=0)


def _legible(text: str) -> str:
    """A code point in place of a missing-glyph box."""
    known = default_face().characters
    return "".join(c if c in known else f"[U+{ord(c):X}]" for c in text)


def _write(
    draw: ImageDraw.ImageDraw, at: tuple, text: str, size: int, anchor: str, colour: str = INK
) -> None:
    draw.text(at, text, colour, default_face().at(size), anchor)


def _stacked(rows: list[Image.Image]) -> Image.Image:
    size = max(row.width for row in rows), sum(row.height for row in rows)
    sheet, top = Image.new("RGB", size, "white"), 0
    for row in rows:
        sheet.paste(row, (0, top))
        top += row.height
    return sheet
