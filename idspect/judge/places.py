"""Where each symbol stands: by the locator where it found a glyph, and else by OCR's frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from common.ocr.bands import bounds
from common.ocr.engine import TRUSTED_ABOVE, Symbol, TextBox
from common.text.characters import is_ideograph
from idspect.reader.model import Reader

Box = tuple[int, int, int, int]  # x0, y0, x1, y1
# As shares of a line's thickness, where the locator is silent.
GLYPH, LETTER_REACH = 0.78, 0.32


@dataclass(frozen=True, eq=False)
class LocatedBox(TextBox):
    """A line with a symbol, which has no text, for each glyph that OCR skipped."""

    located: dict[Symbol, np.ndarray]  # boxes in the crop
    has_lying_glyphs: bool

    @classmethod
    def of(cls, box: TextBox, reader: Reader, is_column: bool) -> "LocatedBox":
        symbols, located = list(box.spelling.symbols), {}
        height, width, _ = box.crop.shape
        if reader.locator and (any(map(is_ideograph, box.text)) or box.confidence < TRUSTED_ABOVE):
            for x0, y0, x1, y1 in reader.locate(box.upright if is_column else box.crop, is_column):
                found = (y0, height - x1, y1, height - x0) if is_column else (x0, y0, x1, y1)
                middle, reach = (found[0] + found[2]) / 2 / width, (found[2] - found[0]) / 2 / width
                inside = [s for s in symbols if abs(s.place - middle) < reach and s.text != " "]
                if not inside:
                    symbols += (inside := [Symbol("", 0.0, float(middle))])
                if len(inside) == 1:
                    located[inside[0]] = np.array(found)
        spelling = box.spelling._replace(symbols=sorted(symbols, key=lambda symbol: symbol.place))
        return cls(box.band, box.crop, spelling, located, is_column)

    @property
    def is_column(self) -> bool:
        return self.has_lying_glyphs

    @cached_property
    def extents(self) -> dict[Symbol, np.ndarray]:
        """Each symbol's box in the crop."""
        height, width, _ = self.crop.shape
        symbols = [symbol for symbol in self.spelling.symbols if symbol.text != " "]
        middles = np.array([symbol.place for symbol in symbols]) * width
        gaps = np.diff(middles, prepend=-np.inf, append=np.inf)
        top, bottom, reach = (1 - GLYPH) / 2 * height, (1 + GLYPH) / 2 * height, GLYPH * height / 2
        if self.located:
            left, top, right, bottom = np.array(list(self.located.values())).T
            top, bottom, reach = np.median(top), np.median(bottom), np.median(right - left) / 2
        extents = {}
        for number, (symbol, middle) in enumerate(zip(symbols, middles, strict=True)):
            half = reach
            if not is_ideograph(symbol.text or "一"):
                half = min(gaps[number : number + 2].mean() / 2, LETTER_REACH * height)
            elif symbol in self.located:
                extents[symbol] = self.located[symbol]
                continue
            extents[symbol] = np.array([middle - half, top, middle + half, bottom])
        return extents

    def upright_extent(self, symbol: Symbol) -> np.ndarray:
        x0, y0, x1, y1 = extent = self.extents[symbol]
        height = len(self.crop)
        return np.array([height - y1, x0, height - y0, x1]) if self.is_column else extent

    def in_picture_at(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """[..., 2]: from pixels of the crop to those of the picture."""
        height, width, _ = self.crop.shape
        band = self.band
        return band.points(along * band.length / width, across * band.thickness / height)

    def in_picture(self, symbol: Symbol) -> Box:
        return bounds(self.in_picture_at(*self.extents[symbol][[[0, 2, 2, 0], [1, 1, 3, 3]]]))
