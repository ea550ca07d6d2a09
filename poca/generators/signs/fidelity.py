"""A measure of the embedded generator that needs no model: how like the true glyphs are its own?"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from common.text.prompts import Prompt
from poca.generators.signs.layout import draw_glyphs, lay_out
from poca.generators.signs.style import LUMA_WEIGHTS, Style


def drawn_ink(image: np.ndarray, prompt: Prompt) -> np.ndarray:
    """A picture [3, H, W] as brightness [H, W], negated where the letters are dark."""
    brightness = np.tensordot(LUMA_WEIGHTS, image, 1)
    style = Style.from_prompt(prompt.prompt, prompt.negative_prompt or "")
    return brightness if style.has_light_ink else -brightness


def glyph_correlation(images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
    """Pearson's r between brightness and true ink in each glyph's cell, averaged per picture."""
    scores = []
    for image, prompt in zip(images.float().cpu().numpy(), prompts, strict=True):
        height, width = image.shape[1:]
        lines = lay_out(prompt.text, width, height)
        true_ink, _ = draw_glyphs(lines, width, hint=8, height=height)
        drawn = drawn_ink(image, prompt)
        correlations = []
        for line in lines:
            for left, right in line.cells():
                cell = np.s_[line.top : line.top + line.em, left:right]
                if true_ink[cell].any():
                    a, b = (ink[cell].ravel() - ink[cell].mean() for ink in (drawn, true_ink))
                    correlations.append(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
        scores.append(float(np.mean(correlations or [0])))
    return scores


glyph_correlation.needs_text = True  # type: ignore[attr-defined]
