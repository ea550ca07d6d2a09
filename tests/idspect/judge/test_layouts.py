"""Text as it stands on real posters and signs."""

import numpy as np
import pytest
from helpers import draw_text
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from common.text.characters import ned
from common.text.fonts import default_face
from idspect import Inspector

LEFT, RIGHT = (
    ["春天的花园里", "开满各种鲜花", "孩子快乐奔跑"],
    ["老人坐在树下", "喝茶聊天看报", "微风吹过湖面"],
)


@pytest.fixture(scope="module")
def inspector():
    return Inspector()


def statuses(report):
    return [character.status for character in report.characters]


def two_columns(gutter, right=RIGHT):
    placed = {(20, 20 + 60 * row): line for row, line in enumerate(LEFT)}
    placed |= {(260 + gutter, 20 + 60 * row): line for row, line in enumerate(right)}
    return draw_text(placed, (640, 230))


def tilted(text, degrees):
    upright = draw_text({(170, 60): "\n".join(text)}, (400, 420), 48)
    return upright.rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white")


def arched(text, degrees, em=48):
    picture = Image.new("RGB", (720, 400), "white")
    advances = np.array([default_face().at(em).getlength(c) for c in text])
    radius = advances.sum() * 1.08 / np.radians(degrees)
    for character, along in zip(text, advances.cumsum() - advances / 2, strict=True):
        angle = (along / advances.sum() - 0.5) * np.radians(degrees)
        tile = Image.new("L", (2 * em, 2 * em))
        ImageDraw.Draw(tile).text((em, em), character, 255, default_face().at(em), "mm")
        x, y = 360 + radius * np.sin(angle), 100 + radius * (1 - np.cos(angle))
        tile = tile.rotate(-np.degrees(angle), Image.Resampling.BICUBIC)
        picture.paste("black", (round(x - em), round(y - em)), tile)
    return picture


def lettered(style, text="新品上市限时特惠"):
    picture, font = Image.new("RGB", (620, 160), "#e8dcc0"), default_face().at(68)
    draw = ImageDraw.Draw(picture)
    if style == "outlined":
        draw.text((30, 30), text, "#ffd400", font, stroke_width=4, stroke_fill="#b00020")
    elif style == "hollow":
        draw.text((30, 30), text, "#e8dcc0", font, stroke_width=2, stroke_fill="#202020")
    elif style == "embossed":
        for shift, colour in (3, "#5a4a30"), (-2, "white"), (0, "#c8b488"):
            draw.text((30 + shift, 30 + shift), text, colour, font, stroke_width=1)
    else:
        for place, character in enumerate(text):
            colour = ("#d02020", "#2050d0", "#108040", "#9020a0")[place % 4]
            draw.text((30 + 68 * place, 30), character, colour, font)
    return picture


SOUND = {
    "一 at 90": (lambda: draw_text({(30, 30): "一心一意"}, (440, 200), 90), "一心一意"),
    "一 at 40": (lambda: draw_text({(40, 60): "咖啡买一送一"}), "咖啡买一送一"),
    "口 alone": (lambda: draw_text({(160, 50): "口"}, em=64), "口"),
    "narrow gutter": (lambda: two_columns(40), LEFT + RIGHT),
    "wider gutter": (lambda: two_columns(100), LEFT + RIGHT),
    "wrapped columns": (lambda: two_columns(60), ["".join(LEFT), "".join(RIGHT)]),
    "both columns as one text": (lambda: two_columns(80), "".join(LEFT + RIGHT)),
    "neighbours": (lambda: draw_text({(20, 60): "出口", (140, 60): "洗手间"}), ["洗手间", "出口"]),
    "Latin neighbours": (
        lambda: draw_text({(20, 60): "OPEN", (170, 60): "SALE"}),
        ["SALE", "OPEN"],
    ),
    "tilted left": (lambda: tilted("欢迎光临本店", 10), "欢迎光临本店"),
    "tilted right": (lambda: tilted("欢迎光临本店", -10), "欢迎光临本店"),
    "arch": (lambda: arched("热烈欢迎各位来宾", 60), "热烈欢迎各位来宾"),
    "steep arch": (lambda: arched("GRAND OPENING TODAY", 110), "GRAND OPENING TODAY"),
    "prices": (
        lambda: draw_text(
            {(20, 20): "牛肉面", (340, 20): "18元", (20, 90): "炒饭", (340, 90): "12元"}, (480, 180)
        ),
        ["牛肉面 18元", "炒饭 12元"],
    ),
    "a grid of columns": (
        lambda: draw_text(
            {
                (20 + 48 * x, 10 + 48 * y): c
                for x, line in enumerate(LEFT)
                for y, c in enumerate(line)
            },
            (190, 330),
        ),
        LEFT,
    ),
    "turned": (
        lambda: draw_text({(40, 60): "今日特价水果"}).rotate(-90, expand=True),
        "今日特价水果",
    ),
    "spaced out": (
        lambda: draw_text({(20 + 110 * n, 60): c for n, c in enumerate("欢迎光临")}, (440, 200)),
        "欢迎光临",
    ),
    "upwards": (
        lambda: draw_text({(40, 60): "Summer Sale"}).rotate(90, expand=True),
        "Summer Sale",
    ),
    **{
        style: (lambda style=style: lettered(style), "新品上市限时特惠")
        for style in ("outlined", "hollow", "embossed", "coloured")
    },
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_text_passes_however_it_is_laid_out(inspector, name):
    draw, text = SOUND[name]
    report = inspector.inspect(draw(), text)
    assert report.passed and not report.stray, report
    assert report.reward >= (0.9 if name in ("hollow", "embossed") else 0.95)
    assert not any(glyph.is_faulty for glyph in report.glyphs)


def test_half_a_page_scores_half(inspector):
    report = inspector.inspect(two_columns(40, right=[]), LEFT + RIGHT)
    assert statuses(report) == ["sound"] * 18 + ["missing"] * 18 and 0.4 < report.reward < 0.5
    assert [character.region for character in report.characters] == sorted(list(range(6)) * 6)


@pytest.mark.parametrize(("drawn", "text"), [("Don’t", "Don't"), ("9–5", "9-5"), ("“Hi”", '"hi"')])
def test_typographic_forms_equal_the_plain_ones(inspector, drawn, text):
    reports = inspector.inspect_all([draw_text({(40, 60): x}) for x in (drawn, text)], [text] * 2)
    assert reports[0].passed and reports[0].reward == pytest.approx(reports[1].reward, abs=0.02)


@pytest.mark.parametrize(
    ("drawn", "text", "inserted"),
    [
        ("SSALEE", "SALE", "SE"),
        ("SALEE", "SALE", "E"),
        ("$500", "$5", "00"),
        ("$5.99", "$5", ".99"),
        ("999元", "99元", "9"),
        ("欢迎迎光临", "欢迎光临", "迎"),
    ],
)
def test_a_word_that_runs_on_is_a_fault(inspector, drawn, text, inserted):
    report = inspector.inspect(draw_text({(40, 60): drawn}), text)
    assert not report.passed and "".join(report.inserted) == inserted and report.reward < 0.75


@pytest.mark.parametrize(
    "extra",
    [
        [({(20, 100): "OPNE"}, 90)],
        [({(20, 100): "OPEN", (20, 180): "OPEN"}, 20)],
        [({(20, 100): "Lrem ipsvm dolr", (20, 180): "amte consctur"}, 30)],
    ],
)
def test_stray_text_costs(inspector, extra):
    picture = clean = draw_text({(20, 30): "OPEN"}, (400, 260), 20)
    for placed, em in extra:
        picture = ImageChops.darker(picture, draw_text(placed, (400, 260), em))
    alone, crowded = inspector.inspect_all([clean, picture], ["OPEN"] * 2)
    assert crowded.stray and not alone.stray and crowded.reward < alone.reward - 0.15


@pytest.mark.parametrize(
    ("placed", "text"),
    [
        (
            {(20, 20): "牛肉面", (340, 20): "12元", (20, 90): "炒饭", (340, 90): "18元"},
            ["牛肉面 18元", "炒饭 12元"],
        ),
        (
            {(20, 20): "Latte", (340, 20): "$3.25", (20, 90): "Green tea", (340, 90): "$14.80"},
            ["Latte $14.80", "Green tea $3.25"],
        ),
        ({(300, 200): "欢", (30, 30): "迎", (380, 20): "光", (100, 150): "临"}, "欢迎光临"),
        ({(20 + 110 * n, 60): c for n, c in enumerate("临光迎欢")}, "欢迎光临"),
    ],
)
def test_text_in_the_wrong_place_is_a_fault(inspector, placed, text):
    report = inspector.inspect(draw_text(placed, (480, 280)), text)
    assert not report.passed and report.reward < 0.8


@pytest.mark.parametrize(
    ("drawn", "text"),
    [
        ("夭气晴朗", "天气晴朗"),
        ("末来可期", "未来可期"),
        ("己经售完", "已经售完"),
        ("Hpen", "Open"),
    ],
)
def test_a_lookalike_is_wrong(inspector, drawn, text):
    report = inspector.inspect(draw_text({(40, 60): drawn}), text)
    assert statuses(report) == ["wrong", "sound", "sound", "sound"]


def test_faint_text_and_broken_letters_score_clearly_lower(inspector):
    clean, faint = (draw_text({(30, 50): "Market"}, em=80, ink=x) for x in ("black", "#f0f0f0"))
    broken = clean.copy()
    for box in (100, 118, 150, 130), (180, 100, 200, 112), (235, 125, 260, 150):
        ImageDraw.Draw(broken).rectangle(box, "white")
    best, *others = inspector.score([clean, faint, broken], ["Market"] * 3)
    assert best > 0.97 and max(others) < 0.8


def test_no_ideograph_is_found_where_there_is_none(inspector):
    ornaments = draw_text({(30, 20): "★ ❖ ◆ ♣ ▣ ✽", (30, 110): "GRAND OPENING"})
    ImageDraw.Draw(ornaments).rectangle((350, 20, 385, 55), outline="black", width=3)
    korean = draw_text({(30, 30): "안녕하세요 환영", (30, 110): "풍성한 가을 할인"})
    blots = Image.effect_noise((60, 30), 90).resize((400, 200)).filter(ImageFilter.EMBOSS)
    reports = inspector.inspect_all([ornaments, korean, blots, ornaments], [None] * 3 + ["GRAND"])
    assert [report.glyphs for report in reports] == [[]] * 4


@pytest.mark.parametrize("em", [9, 12, 16])
def test_small_print_below_a_headline_is_found(inspector, em):
    small = ["活动时间以门店公告为准", "Terms and conditions apply", "详情请咨询工作人员"]
    headline = draw_text({(60, 100): "周年大庆"}, (1024, 1024), 200)
    rows = {(80 + 200 * row, 700 + 70 * row): line for row, line in enumerate(small)}
    picture = ImageChops.darker(headline, draw_text(rows, (1024, 1024), em))
    for text in None, "周年大庆":
        lines = inspector.inspect(picture, text).lines
        assert len(lines) == 4 and min(map(ned, lines, ["周年大庆", *small])) > 0.85
