"""The pictures and the caption that AnyText was trained to read. Pictures are [H, W] of 0 or 1."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from common.text.fonts import Face
from common.text.prompts import Polygon, Prompt
from common.text.quotes import without_quoted_spans

LINE_WIDTH, LINE_HEIGHT = 512, 80
UPRIGHT_WITHIN = 10  # degrees
Size = tuple[int, int]  # the picture's width and height


def caption(prompt: Prompt) -> str:
    """The scene, then a star for each line. The spaces keep each star one token."""
    scene = without_quoted_spans(prompt.prompt, only=prompt.text).replace("*", " ")
    return f"{scene}, that reads {' , '.join('*' * len(prompt.text))} ."


def default_polygons(texts: Sequence[str], face: Face, size: Size) -> tuple[Polygon, ...]:
    """Centred lines, one below the other."""
    across, down = size
    pitch = min(0.2, 0.9 / max(len(texts), 1)) * down
    polygons = []
    for row, text in enumerate(texts):
        ems = face.at(60).getlength(text) / 60
        height = min(0.8 * pitch, 0.9 * across / ems)
        x, y = across / 2, down / 2 + (row - (len(texts) - 1) / 2) * pitch
        x0, x1 = x - height * max(ems, 1.1) / 2, x + height * max(ems, 1.1) / 2
        x0, x1, y0, y1 = map(round, (x0, x1, y - height / 2, y + height / 2))
        polygons.append(((x0, y0), (x1, y0), (x1, y1), (x0, y1)))
    return tuple(polygons)


def line_picture(text: str, face: Face) -> np.ndarray:
    """The line alone, filling nine tenths of the tighter side. The OCR embedding reads this."""
    left, top, right, bottom = face.at(50).getbbox(text)
    fit = min(LINE_WIDTH * 0.9 / max(right - left, 5), LINE_HEIGHT * 0.9 / max(bottom - top, 5))
    font = face.at(int(50 * fit))
    _, top, right, bottom = font.getbbox(text)
    picture = Image.new("1", (LINE_WIDTH, LINE_HEIGHT))
    corner = (LINE_WIDTH - right) // 2, (LINE_HEIGHT - bottom) // 2 - top // 2
    ImageDraw.Draw(picture).text(corner, text, 255, font)
    return np.asarray(picture, np.float32)


def position_map(polygon: Polygon, size: Size) -> np.ndarray:
    filled = cv2.fillPoly(np.zeros(size[::-1], np.uint8), [np.array(polygon, np.int32)], 1)
    return filled.astype(np.float32)


def glyph_map(text: str, polygon: Polygon, face: Face, size: Size) -> np.ndarray:
    """The line where it belongs, on a canvas of twice the picture's size."""
    rectangle = cv2.minAreaRect(2 * np.array(polygon, np.int32))
    (x, y), (short, long) = rectangle[0], sorted(rectangle[1])
    corners = cv2.boxPoints(rectangle)
    run, rise = max(corners[1] - corners[0], corners[2] - corners[1], key=lambda s: float(s @ s))
    angle = (90 - math.degrees(math.atan2(rise, run))) % 180 - 90  # of the long side
    low, high = corners.astype(int).min(0), corners.astype(int).max(0)
    width, height = high - low
    is_column = height >= width and abs((angle + 45) % 90 - 45) < UPRIGHT_WITHIN

    def length(line: str) -> float:
        _, _, right, bottom = face.at(60).getbbox(line)
        return short * right / bottom

    if length(text) > long:
        em = short / (length(text) / long) * (0.75 if is_column else 0.85)
    else:
        em = 0.8 * short
        if len(text) > 1 and not is_column:  # spread the characters over the room there is
            gap = next((n for n in range(98) if length((" " * (n + 1)).join(text)) > long), 98)
            text = (" " * gap).join(text)

    font, layer = face.at(max(int(em), 1)), Image.new("L", (2 * size[0], 2 * size[1]))
    left, top, right, bottom = font.getbbox(text)
    draw = ImageDraw.Draw(layer)
    if is_column:
        x, y = low[0] + width // 2 - (bottom - top) // 2, low[1]
        for character in text:
            draw.text((x, y), character, 255, font)
            y += font.getbbox(character)[3]
    else:
        draw.text((x - (right - left) // 2, y - (bottom - top) // 2 - top), text, 255, font)
        # Turning on a larger canvas and cutting the middle out rounds as in AnyText's training.
        turned = layer.rotate(angle, expand=True, center=(x, y))
        x0, y0 = (int((a - b) / 2) for a, b in zip(turned.size, layer.size, strict=True))
        layer = turned.crop((x0, y0, x0 + layer.width, y0 + layer.height))
    return np.asarray(layer.convert("1"), np.float32)
