"""The Inspector: find the target in a picture, and judge each of its characters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import ClassVar, Literal, NamedTuple, TypeVar, get_args

import torch

from common.config.hardware import uses_bf16
from common.config.run import Precision
from common.cores import map_batches
from common.errors import require, require_between
from common.ocr.engine import Ocr, shared_ocr
from common.ocr.matching import Match
from common.ocr.pictures import ImageLike, to_array
from common.ocr.search import read_and_match
from common.places import Patch
from common.text.prompts import Prompt
from idspect.judge.credit import placed
from idspect.judge.graded import credits_of, graded_reward, matched_semantic
from idspect.judge.gradient import text_loss
from idspect.judge.places import Box
from idspect.judge.published import published_semantic, published_structure
from idspect.judge.results import Report
from idspect.judge.scoring import Matching, Text, checked_regions
from idspect.judge.scripts import warn_of_unknown
from idspect.judge.verdicts import Verdicts, is_text, verdicts
from idspect.judge.weighing import Judge, Scores
from idspect.lexicon.table import TABLE, Lexicon, ideographs, load_lexicon
from idspect.reader.model import Reader, find_weights
from idspect.verifier.model import Verifier, find_verifier

PICTURES_PER_BATCH = 16
Result = TypeVar("Result")
Structure = Literal["graded", Matching]
Images = Sequence[ImageLike] | torch.Tensor


class Rewards(NamedTuple):
    reward: float
    semantic: float
    structure: float | None


@dataclass
class Inspector:
    needs_text: ClassVar = True

    reader: str | None = None  # weights, or a run of `idspect train`; None is the shipped reader
    lexicon: str | None = None  # an IDS.TXT, in place of the packaged table
    matching: Structure = "graded"  # "crop" is the paper's F1
    semantic_weight: float | None = None  # λ; None is 0 for "graded", and else the paper's 0.5
    device: str = "cpu"
    precision: Precision = "auto"  # of the reader
    verifier: str | None = None  # weights from `idspect adapt`; None is the shipped verifier

    def __post_init__(self) -> None:
        require_between(self, 0, 1, *["semantic_weight"] * (self.semantic_weight is not None))
        known = get_args(Structure)
        require(self.matching in known, f"matching must be one of {known}")
        require(self.precision in get_args(Precision), "precision must be auto, bf16 or fp32")
        self._device = torch.device(self.device)
        self._weights = find_weights(self.reader), find_verifier(self.verifier)
        self._lexicon: Lexicon = load_lexicon(self.lexicon)

    @cached_property
    def judge(self) -> Judge:
        device = self._device
        reader = Reader.load(self._weights[0]).place(device, uses_bf16(self.precision, device))
        verifier = Verifier.load(self._weights[1]).to(device)
        return Judge(shared_ocr(device), reader, verifier, self._lexicon)

    def __getstate__(self) -> dict:
        """A copy loads its own networks: OCR's sessions cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "judge"}

    def sources(self) -> list[Path]:
        """The files that decide a score."""
        return [*self._weights, Path(self.lexicon or TABLE)]

    @property
    def _matching(self) -> Structure:
        """A whole-line reader finds no glyphs that could be graded."""
        is_line_reader = not self.judge.reader.locator
        return "crop" if self.matching == "graded" and is_line_reader else self.matching

    @property
    def _weight(self) -> float:
        default = 0 if self._matching == "graded" else 0.5
        return default if self.semantic_weight is None else self.semantic_weight

    def score(self, images: Images, texts: Sequence[Text]) -> list[float]:
        """The training reward of each picture, λ·semantic + (1 − λ)·structure."""
        return list(map(float, self._score(images, texts, by_place=False)))

    def _score(self, images: Images, texts: Sequence[Text], by_place: bool) -> list[float]:
        _check_counts(images, texts)

        def work(matches: list[Match], targets: list[str]) -> list[float]:
            if self._weight == 1:
                return list(map(self._semantic, matches, targets))
            scores = self.judge.weigh(matches, {}) if self._matching == "graded" else {}
            credits = credits_of(scores)
            rewards = [reward for reward, *_ in self._rewards(matches, targets, credits)]
            if not by_place or self._matching != "graded":
                return rewards
            return [placed(*pair, scores, credits) for pair in zip(rewards, matches, strict=True)]

        return self.map_matches(work, images, list(map(checked_regions, texts)))

    def read(self, line_crops: Sequence[ImageLike]) -> list[list[str]]:
        """The IDS tokens in each crop of one line or column, from its pixels alone."""
        return self.judge.reader.read_tokens([to_array(line) for line in line_crops])

    def inspect(self, image: ImageLike, text: Text | None = None) -> Report:
        return self.inspect_all([image], [text])[0]

    def inspect_all(self, images: Images, texts: Sequence[Text | None]) -> list[Report]:
        _check_counts(images, texts)
        regions = [() if text is None else checked_regions(text) for text in texts]

        def work(matches: list[Match], targets: list[str]) -> list[Report]:
            scores, judged = verdicts(self.judge, matches)
            asked = [number for number, target in enumerate(targets) if target]
            parts = [matches[number] for number in asked], [targets[number] for number in asked]
            rewards = dict(zip(asked, self._rewards(*parts, credits_of(scores)), strict=True))
            return [_report(match, judged[n], rewards.get(n)) for n, match in enumerate(matches)]

        return self.map_matches(work, images, regions)

    def transcribe(self, image: ImageLike, mark_faults: bool = True) -> str:
        """All the text, with TextPecker's `<#>` in place of each malformed ideograph."""
        (match,) = self.map_matches(lambda matches, _: matches, [image], [()])
        glyphs = verdicts(self.judge, [match])[1][0].glyphs if mark_faults else {}
        faults = {(mark.box, mark.symbol) for mark, glyph in glyphs.items() if glyph.is_malformed}
        lines = (
            "".join("<#>" if (box, s) in faults else s.text for s in box.spelling.symbols)
            for box in match.boxes
        )
        return " ".join(filter(None, lines))

    def map_matches(
        self,
        work: Callable[[list[Match], list[str]], list[Result]],
        images: Images,
        regions: Sequence[Sequence[str]],
    ) -> list[Result]:
        """Batch by batch, `work` gets what was found, and each picture's whole target."""
        warn_of_unknown(region for target in regions for region in target)
        judge = self.judge

        def on_batch(batch: Sequence[int]) -> list[Result]:
            pictures, wanted = [to_array(images[n]) for n in batch], [regions[n] for n in batch]
            matches = read_and_match(judge.ocr, pictures, wanted, judge.locate)
            return work(matches, [*map("".join, wanted)])

        return map_batches(on_batch, range(len(regions)), PICTURES_PER_BATCH, self._device)

    def _semantic(self, match: Match, target: str) -> float:
        is_graded = self._matching == "graded"
        return matched_semantic(match) if is_graded else published_semantic(match.boxes, target)

    def _rewards(
        self, matches: Sequence[Match], targets: Sequence[str], credits: Scores
    ) -> Iterator[Rewards]:
        matching, weight = self._matching, self._weight
        pages = list(zip(matches, targets, strict=True))
        read = (m.boxes for m, target in pages if matching != "graded" and ideographs(target))
        tokens = iter(self.judge.reader.read_tokens([box.upright for b in read for box in b]))
        for match, target in pages:
            semantic = self._semantic(match, target)
            if matching == "graded":
                structure = graded_reward(match, credits)
            elif ideographs(target):
                crops = [next(tokens) for _ in match.boxes]
                structure = published_structure(match.boxes, crops, target, matching, self._lexicon)
            else:
                yield Rewards(semantic, semantic, None)
                continue
            yield Rewards(weight * semantic + (1 - weight) * structure, semantic, structure)

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        """With `__call__`, this makes the Inspector a reward for `poca train`."""
        self._device = device
        vars(self).pop("judge", None)
        self.read([])

    def __call__(self, images: torch.Tensor, prompts: Sequence[Prompt]) -> list[float]:
        """With the graded reward, each number is a `Placed`."""
        return self._score(images, [prompt.text for prompt in prompts], by_place=True)

    def loss(
        self,
        images: Sequence[torch.Tensor],
        patches: Sequence[Sequence[Patch]],
        seeds: Sequence[int],
    ) -> torch.Tensor:
        """[N], with gradients, from the patches that `__call__` found."""
        judge = self.judge
        require(judge.reader.critic, "the reward's gradient needs a reader that knows damage")
        ocr = judge.ocr if judge.ocr.device.type != "cpu" else _torch_ocr()
        return text_loss(images, patches, seeds, judge.reader, ocr, self._lexicon)

    def explain(
        self, images: torch.Tensor, prompts: Sequence[Prompt]
    ) -> list[list[tuple[str, Box | None, str]]]:
        """Each character with its box and status, for a run's page of rollouts."""
        reports = self.inspect_all(images, [prompt.text for prompt in prompts])
        return [[(c.expected, c.box, c.status) for c in report.characters] for report in reports]


def _report(match: Match, judged: Verdicts, rewards: Rewards | None) -> Report:
    characters, glyphs = judged.characters, list(judged.glyphs.values())
    quality = fmean(glyph.quality for glyph in glyphs) if glyphs else None
    inserted = [p.mark.text for pairs in match.regions for p in pairs if p.mark and not p.expected]
    stray = [
        "".join(" " * mark.starts_word + mark.text for mark in run).strip()
        for run in filter(is_text, match.stray)
    ]
    if rewards:
        passed = not inserted and all(character.status == "sound" for character in characters)
    else:
        passed = not any(glyph.is_malformed for glyph in glyphs)
    lines = [box.text for box in match.boxes if box.text]
    reward, semantic, structure = rewards or (None, None, None)
    return Report(
        reward, semantic, structure, quality, lines, glyphs, characters, inserted, stray, passed
    )


@cache
def _torch_ocr() -> Ocr:
    return Ocr(in_torch=True)


def _check_counts(images: Sequence | torch.Tensor, texts: Sequence) -> None:
    require(not isinstance(texts, str), "give a list of texts, one per picture")
    require(len(images) == len(texts), f"{len(images)} pictures but {len(texts)} texts")
