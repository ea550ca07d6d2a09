"""No edit that makes text worse may raise the reward."""

import numpy as np
import pytest
from helpers import draw_text
from PIL import Image, ImageDraw, ImageFilter

from common.text.fonts import default_face
from idspect import Inspector

# Scores waver with the pixel grid. A doubtful glyph's wavers more, and most with its own contrast.
TOLERANCE, IF_DOUBTFUL, IF_FADED_ALONE = 0.006, 0.025, 0.08


def picture(name):
    """A picture, its target, and the box of its last glyph."""
    drawn, text, em, hole = CASES[name]
    image = draw_text({(30, 20): drawn}, (420, 260), em)
    if hole:
        ImageDraw.Draw(image).rectangle([30 + em * x for x in hole], "white")
    right = 30 + ImageDraw.Draw(image).textlength(drawn[:-1], font=default_face().at(em))
    return image, text, (round(right), 20, round(right + em), round(20 + 1.5 * em))


CASES = {
    "sound": ("欢迎光临", "欢迎光临", 48, None),
    "sound Latin": ("Market", "Market", 60, None),
    "a part gone": ("欢迎光临", "欢迎光临", 40, (3.4, 0.5, 4, 1.1)),
    "a stroke gone": ("新鲜水果", "新鲜水果", 80, (3.55, 0.85, 4, 1.2)),
    "a lookalike": ("停车等侯", "停车等候", 60, None),
    "a typo": ("Markef", "Market", 60, None),
}


def edits(image, box):
    def in_box(edited):
        partly = image.copy()
        partly.paste(edited.crop(box), box)
        return partly

    white = Image.new("RGB", image.size, "white")
    for radius in 1, 1.7, 2.5, 4:
        yield f"blur {radius}", (blurred := image.filter(ImageFilter.GaussianBlur(radius)))
        yield f"blur one glyph {radius}", in_box(blurred)
    for scale in 0.7, 0.45, 0.3, 0.2:
        small = white.copy()
        small.paste(image.resize([round(side * scale) for side in image.size]), (20, 20))
        yield f"shrink {scale}", small
    for share in 0.5, 0.75, 0.9:
        yield f"fade {share}", (faded := Image.blend(image, white, share))
        yield f"fade one glyph {share}", in_box(faded)
    yield "drop", in_box(white)
    yield "repeat", Image.fromarray(np.minimum(image, np.roll(image, 120, 0)))


@pytest.mark.parametrize("name", CASES)
def test_worse_text_never_scores_higher(name):
    image, text, box = picture(name)
    names, edited = zip(*edits(image, box), strict=True)
    before, *after = Inspector().score([image, *edited], [text] * (1 + len(edited)))
    assert (before > 0.97) == name.startswith("sound")
    rises = {name: round(x - before, 3) for name, x in zip(names, after, strict=True)}
    if name.endswith("gone"):
        assert rises.pop("fade one glyph 0.5") < IF_FADED_ALONE
    assert max(rises.values()) < (IF_DOUBTFUL if name.endswith("gone") else TOLERANCE), rises
