"""Font faces and what they cover."""

from dataclasses import dataclass
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path

import noto_cjk
from fontTools.ttLib import TTFont
from PIL import ImageFont
from platformdirs import user_data_path

from common.errors import require
from common.text.characters import describe

# In the ideographic em square the baseline lies this far below the top.
BASELINE = 0.88
FONT_FOLDER = user_data_path("poca-idspect") / "fonts"  # where `make fonts` puts them


@dataclass(frozen=True)
class Face:
    path: Path
    index: int = 0  # within a collection

    @property
    def family(self) -> str:
        return self.at(16).getname()[0] or self.path.stem

    def at(self, size: int) -> ImageFont.FreeTypeFont:
        return _open(self, size)

    @property
    def characters(self) -> frozenset[str]:
        return _characters(self)

    def subset(self, text: str) -> bytes:
        """A font file with only the characters of `text`."""
        from fontTools.subset import Options, Subsetter

        subsetter, file = Subsetter(Options(layout_features=[])), BytesIO()
        subsetter.populate(text="".join(set(text)))
        with TTFont(self.path, fontNumber=self.index, lazy=True) as font:
            subsetter.subset(font)
            font.save(file)
        return file.getvalue()

    def check_covers(self, text: str) -> None:
        missing = "".join(sorted(set(text) - self.characters))
        require(not missing, f"the font {self.family} has no {describe(missing)}")


@lru_cache(maxsize=256)
def _open(face: Face, size: int) -> ImageFont.FreeTypeFont:
    # The basic layout engine is in every Pillow build, so all machines draw the same pixels.
    return ImageFont.truetype(face.path, size, face.index, layout_engine=ImageFont.Layout.BASIC)


@cache
def _characters(face: Face) -> frozenset[str]:
    with TTFont(face.path, fontNumber=face.index, lazy=True) as font:
        return frozenset(map(chr, font.getBestCmap() or {}))


@cache
def default_face() -> Face:
    """Noto Sans CJK SC. The collection opens as Japanese, whose forms differ."""
    return Face(noto_cjk.otc_path("sans"), index=2)
