"""The Inspector: detect the text in a picture, read it twice, and compare it with the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import cv2
import numpy as np
import torch

from common.errors import require, require_between
from common.images import ImageLike, crop_transform, to_array
from common.ocr import TextBox, shared_ocr
from common.prompts import Prompt
from common.ranks import batched
from common.reading_order import in_target_order, join_lines
from idspect.lexicon import Lexicon, ideographs, load_lexicon
from idspect.reader.model import Reader, Reading, find_weights
from idspect.scoring import (
    Matching,
    Text,
    check_matching,
    checked_target,
    expected_characters,
    ids_reward,
    semantic_reward,
)

PICTURES_PER_BATCH = 16


@dataclass(frozen=True)
class Glyph:
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in the picture
    expected: str | None  # the target character that belongs here, if any
    ids: list[str]  # the tokens read
    character: str | None  # the character that they spell, if any
    quality: float  # the reader's confidence in `ids`, or 0 if they spell no character


@dataclass(frozen=True)
class Report:
    """Without a target, the three scores that need one are None."""

    reward: float | None
    semantic: float | None
    structure: float | None  # None too for a target without ideographs
    quality: float | None  # the glyphs' mean; None if there are none
    lines: list[str]  # as OCR read them
    glyphs: list[Glyph]


@dataclass(frozen=True)
class _Page:
    """What was read in one picture, before any target is known."""

    boxes: list[TextBox]
    readings: list[list[Reading]]  # for each box

    @cached_property
    def lines(self) -> list[list[int]]:
        return join_lines([box.quad for box in self.boxes])

    def text(self, line: list[int]) -> str:
        return "".join(self.boxes[index].text for index in line)

    def glyphs(self, line: list[int]) -> list[tuple[TextBox, Reading]]:
        return [(self.boxes[index], glyph) for index in line for glyph in self.readings[index]]


@dataclass
class Inspector:
    reader: str | None = None  # weights, or a run of `idspect train`; None is the shipped reader
    lexicon: str | None = None  # an IDS.TXT, in place of the packaged table
    matching: Matching = "crop"
    semantic_weight: float = 0.5  # λ
    device: str = "cpu"  # of the reader

    def __post_init__(self) -> None:
        require_between(self, 0, 1, "semantic_weight")
        check_matching(self.matching)
        self._weights = find_weights(self.reader)
        self._lexicon: Lexicon = load_lexicon(self.lexicon)

    @cached_property
    def _reader(self) -> Reader:
        return Reader.load(self._weights).to(self.device)

    def score(
        self, images: Sequence[ImageLike] | torch.Tensor, texts: Sequence[Text]
    ) -> list[float]:
        """The training reward of each picture, λ·semantic + (1 − λ)·structure."""
        require(not isinstance(texts, str), "score takes a list of texts, one per picture")
        require(len(images) == len(texts), f"{len(images)} pictures but {len(texts)} texts")
        targets = [checked_target(text) for text in texts]
        rewards = []
        for batch in batched(list(zip(images, targets, strict=True)), PICTURES_PER_BATCH):
            uses_reader = [self.semantic_weight < 1 and bool(ideographs(text)) for _, text in batch]
            pages = self._look([image for image, _ in batch], uses_reader)
            rewards += [self._judge(p, text)[0] for p, (_, text) in zip(pages, batch, strict=True)]
        return rewards

    def read(self, line_crops: Sequence[ImageLike]) -> list[list[str]]:
        """The IDS tokens in each crop of one line or column, from its pixels alone."""
        return self._reader.read_tokens([to_array(line) for line in line_crops])

    def inspect(self, image: ImageLike, text: Text | None = None) -> Report:
        target = None if text is None else checked_target(text)
        (page,) = self._look([image], [True])
        lines = [page.glyphs(line) for line in page.lines]
        tokens = [[reading.tokens for _, reading in line] for line in lines]
        expected = expected_characters(tokens, target or "", self._lexicon)
        glyphs = [
            self._glyph(box, reading, character)
            for line, characters in zip(lines, expected, strict=True)
            for (box, reading), character in zip(line, characters, strict=True)
        ]
        reward, semantic, structure = self._judge(page, target) if target else (None, None, None)
        quality = fmean(glyph.quality for glyph in glyphs) if glyphs else None
        return Report(
            reward, semantic, structure, quality, list(map(page.text, page.lines)), glyphs
        )

    def _look(self, images: Sequence[ImageLike], uses_reader: Sequence[bool]) -> list[_Page]:
        found = list(zip(shared_ocr().read(list(map(to_array, images))), uses_reader, strict=True))
        crops = [box.crop for boxes, used in found if used for box in boxes]
        readings = iter(self._reader.read(crops) if crops else [])
        return [
            _Page(boxes, [next(readings) if used else [] for _ in boxes]) for boxes, used in found
        ]

    def _judge(self, page: _Page, target: str) -> tuple[float, float, float | None]:
        """Reward, semantic and structure."""
        placed, stray = in_target_order([page.text(line) for line in page.lines], target)
        semantic = semantic_reward(placed + stray, target)
        if not ideographs(target):
            return semantic, semantic, None
        lines = page.lines
        if self.matching == "concatenation":
            lines = [[index] for index in range(len(page.boxes))]  # in the detector's order
        crops = [
            [token for _, glyph in page.glyphs(line) for token in glyph.tokens] for line in lines
        ]
        transcripts = [page.text(line) for line in lines]
        structure = ids_reward(crops, target, self.matching, transcripts, self._lexicon)
        weight = self.semantic_weight
        return weight * semantic + (1 - weight) * structure, semantic, structure

    def _glyph(self, box: TextBox, reading: Reading, expected: str | None) -> Glyph:
        corners = reading.box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(1, 4, 2).astype(np.float32)
        corners = cv2.perspectiveTransform(corners, crop_transform(box.quad)[0])[0]
        corners = corners.clip(box.quad.min(0), box.quad.max(0))
        x0, y0, x1, y1 = map(round, [*corners.min(0).tolist(), *corners.max(0).tolist()])
        is_expected = expected and list(self._lexicon.tokens(expected)) == reading.tokens
        character = expected if is_expected else self._lexicon.spelled_by(reading.tokens)
        quality = reading.probability if character else 0.0
        return Glyph((x0, y0, x1, y1), expected, reading.tokens, character, quality)

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        """With `__call__`, this makes the Inspector a reward for `poca train`."""
        self._reader.to(device)

    def __call__(self, images: torch.Tensor, prompts: Sequence[Prompt]) -> list[float]:
        return self.score(images, [prompt.text for prompt in prompts])
