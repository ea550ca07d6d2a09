"""The Inspector: detect the text in a picture, read it twice, and compare it with the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, get_args

import cv2
import numpy as np
import torch

from common.batches import batched
from common.config.hardware import uses_bf16
from common.config.run import Precision
from common.errors import require, require_between
from common.ocr.engine import TextBox, shared_ocr
from common.ocr.pictures import ImageLike, crop_transform, to_array
from common.text.prompts import Prompt
from idspect.judge.page import Page
from idspect.judge.results import FLAGGED_BELOW, Glyph, Report
from idspect.judge.scoring import Matching, Text, checked_target, graded_reward, ids_reward
from idspect.lexicon.table import Lexicon, ideographs, load_lexicon
from idspect.lexicon.trees import differing_components
from idspect.reader.model import Reader, Reading, find_weights

PICTURES_PER_BATCH = 16
Structure = Literal["graded", Matching]


@dataclass
class Inspector:
    reader: str | None = None  # weights, or a run of `idspect train`; None is the shipped reader
    lexicon: str | None = None  # an IDS.TXT, in place of the packaged table
    matching: Structure = "graded"  # "crop" is the paper's F1
    semantic_weight: float = 0.5  # λ
    device: str = "cpu"  # of the reader
    precision: Precision = "auto"  # likewise

    def __post_init__(self) -> None:
        require_between(self, 0, 1, "semantic_weight")
        known = get_args(Structure)
        require(self.matching in known, f"matching must be one of {known}")
        require(self.precision in get_args(Precision), "precision must be auto, bf16 or fp32")
        self._device = torch.device(self.device)
        self._weights = find_weights(self.reader)
        self._lexicon: Lexicon = load_lexicon(self.lexicon)

    @cached_property
    def _reader(self) -> Reader:
        return Reader.load(self._weights).place(
            self._device, uses_bf16(self.precision, self._device)
        )

    @property
    def _matching(self) -> Structure:
        """A whole-line reader finds no glyphs that could be graded."""
        return "crop" if self.matching == "graded" and not self._reader.locator else self.matching

    def score(
        self, images: Sequence[ImageLike] | torch.Tensor, texts: Sequence[Text]
    ) -> list[float]:
        """The training reward of each picture, λ·semantic + (1 − λ)·structure."""
        _check_counts(images, texts)
        targets = [checked_target(text) for text in texts]
        return [self._judge(page)[0] for page in self._look(images, targets, only_score=True)]

    def read(self, line_crops: Sequence[ImageLike]) -> list[list[str]]:
        """The IDS tokens in each crop of one line or column, from its pixels alone."""
        return self._reader.read_tokens([to_array(line) for line in line_crops])

    def inspect(self, image: ImageLike, text: Text | None = None) -> Report:
        return self.inspect_all([image], [text])[0]

    def inspect_all(
        self, images: Sequence[ImageLike] | torch.Tensor, texts: Sequence[Text | None]
    ) -> list[Report]:
        _check_counts(images, texts)
        targets = ["" if text is None else checked_target(text) for text in texts]
        return list(map(self._report, self._look(images, targets, only_score=False)))

    def transcribe(self, image: ImageLike, mark_faults: bool = True) -> str:
        """All the text, with TextPecker's `<#>` in place of each malformed ideograph."""
        (page,) = self._look([image], [""], only_score=not mark_faults)
        marks = ["<#>" if self._glyph(*g, None).is_malformed else None for g in page.glyphs]
        return " ".join(text for line in page.edited(marks) for text in line)

    def _look(
        self, images: Sequence[ImageLike] | torch.Tensor, targets: list[str], only_score: bool
    ) -> Iterator[Page]:
        for batch in batched(list(zip(images, targets, strict=True)), PICTURES_PER_BATCH):
            found = shared_ocr().read(to_array(image) for image, _ in batch)
            uses_reader = [
                not only_score or (self.semantic_weight < 1 and bool(ideographs(target)))
                for _, target in batch
            ]
            rows = list(zip(found, uses_reader, batch, strict=True))
            crops = [box.crop for boxes, used, _ in rows if used for box in boxes]
            read = iter(self._reader.read(crops) if crops else [])
            pages = [
                Page(boxes, [next(read) if used else [] for _ in boxes], target, self._lexicon)
                for boxes, used, (_, target) in rows
            ]
            if crops and self._matching == "graded":
                self._grade(pages)
            yield from pages

    def _grade(self, pages: list[Page]) -> None:
        """A glyph's credit: the probability of its character's tokens, and of sound strokes."""
        matched = [
            (page, number, page.glyphs[number][1], self._lexicon.tokens(character))
            for page in pages
            for number, character in enumerate(page.expected)
            if character
        ]
        likelihoods = self._reader.likelihoods([(glyph, tokens) for *_, glyph, tokens in matched])
        for (page, number, glyph, _), likelihood in zip(matched, likelihoods, strict=True):
            page.credits[number] = likelihood * self._reader.soundness(glyph)

    def _judge(self, page: Page) -> tuple[float, float, float | None]:
        """Reward, semantic and structure."""
        semantic = page.semantic(page.texts)
        if semantic < 1 and page.glyphs and self._matching == "graded":
            # OCR swaps a rare character for a common one, which is no fault of the picture.
            lines = page.edited(self._confirmed(page))
            semantic = max(semantic, page.semantic(list(map("".join, lines))))
        if not page.characters:
            return semantic, semantic, None
        structure, weight = self._structure(page), self.semantic_weight
        return weight * semantic + (1 - weight) * structure, semantic, structure

    def _confirmed(self, page: Page) -> list[str | None]:
        """For each glyph, its expected character if the reader finds exactly that, and sound."""
        return [
            character
            if character
            and glyph.tokens == [*self._lexicon.tokens(character)]
            and self._reader.soundness(glyph) >= FLAGGED_BELOW
            else None
            for (_, glyph), character in zip(page.glyphs, page.expected, strict=True)
        ]

    def _structure(self, page: Page) -> float:
        if not page.glyphs:
            return 0.0
        matching, lines = self._matching, page.lines
        if matching == "graded":
            return graded_reward(page.places, page.credits, len(page.characters))
        if matching == "concatenation":
            lines = [[index] for index in range(len(page.boxes))]  # in the detector's order
        crops = [[token for glyph in page.tokens(line) for token in glyph] for line in lines]
        return ids_reward(crops, page.target, matching, list(map(page.text, lines)), self._lexicon)

    def _report(self, page: Page) -> Report:
        placed = zip(page.glyphs, page.expected, strict=True)
        glyphs = [self._glyph(box, reading, expected) for (box, reading), expected in placed]
        reward, semantic, structure = self._judge(page) if page.target else (None, None, None)
        quality = fmean(glyph.quality for glyph in glyphs) if glyphs else None
        return Report(reward, semantic, structure, quality, page.texts, glyphs)

    def _glyph(self, box: TextBox, reading: Reading, expected: str | None) -> Glyph:
        corners = reading.box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(1, 4, 2).astype(np.float32)
        corners = cv2.perspectiveTransform(corners, crop_transform(box.quad)[0])[0]
        corners = corners.clip(box.quad.min(0), box.quad.max(0))
        x0, y0, x1, y1 = map(round, [*corners.min(0).tolist(), *corners.max(0).tolist()])
        lexicon, tokens = self._lexicon, reading.tokens
        is_expected = expected and list(lexicon.tokens(expected)) == tokens
        character = expected if is_expected else lexicon.spelled_by(tokens)
        wrong = differing_components(expected, tokens, lexicon) if expected else []
        quality = self._reader.quality(reading, bool(character))
        return Glyph((x0, y0, x1, y1), expected, tokens, character, quality, wrong)

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        """With `__call__`, this makes the Inspector a reward for `poca train`."""
        self._device = device
        vars(self).pop("_reader", None)
        self.read([])

    def __call__(self, images: torch.Tensor, prompts: Sequence[Prompt]) -> list[float]:
        return self.score(images, [prompt.text for prompt in prompts])


def _check_counts(images: Sequence | torch.Tensor, texts: Sequence) -> None:
    require(not isinstance(texts, str), "give a list of texts, one per picture")
    require(len(images) == len(texts), f"{len(images)} pictures but {len(texts)} texts")
