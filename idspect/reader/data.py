"""IDSynth lines as training batches: windows for the reader, strips for the locator."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from common.ocr.pictures import lying, lying_boxes
from common.seeds import pick, rng_for
from common.text.characters import is_ideograph
from common.training.data import StepData
from common.training.ranks import my_share
from common.training.supervised import SupervisedConfig
from idspect.reader.examples import Example
from idspect.reader.locator import STRIDE, column_targets, to_strip
from idspect.reader.model import Reader
from idspect.reader.windows import glyph_windows, line_window
from idspect.synth.damage import INVENTED
from idspect.synth.lines import IDSynth, Line

STRIP_WIDTH = 256
WINDOWS_PER_STRIP, MAX_STRIPS = 16, 32
OTHER_SCRIPT_SHARE = 0.15  # of Latin and digits get a window, labelled with no tokens
EXAMPLE_SHARE = 0.06  # of the windows, when there are examples
JITTER = 0.035  # of a box's size, about the locator's own error


class Labelled(NamedTuple):
    window: np.ndarray
    tokens: list[str] | None  # None if not known
    sound: float


class ReaderData(StepData[dict[str, Tensor]]):
    """A curriculum's items are the characters of the alphabet."""

    def __init__(
        self,
        config: SupervisedConfig,
        synth: IDSynth,
        reader: Reader,
        lines: int | None,
        looks: int,
        examples: Sequence[Example],
    ) -> None:
        super().__init__(config.steps, config.seed, len(synth.alphabet), config.workers)
        self.mixture = synth.mixture
        self.synth, self.reader, self.lines, self.examples = synth, reader, lines, examples
        self.batch_size, self.looks = config.batch_size, looks

    def make_batch(self, step: int) -> dict[str, Tensor]:
        # A line gives at least one window, so no two steps or ranks share a line's number.
        numbers = my_share(range(step * self.batch_size, (step + 1) * self.batch_size))
        real = self._example_windows(rng_for(self.seed, "examples", numbers[0]))
        lines, labelled = [], list(islice(real, int(EXAMPLE_SHARE * len(numbers))))
        for number in numbers:
            looks = self.synth.looks(number % self.lines if self.lines else number, self.mixture)
            rng = rng_for(self.seed, "windows", number)
            for line in islice(looks, self.looks):
                lines.append(line)
                labelled += self._windows(line, rng)
            if len(labelled) >= len(numbers):
                break
        windows, sequences, sound = zip(*labelled[: len(numbers)], strict=True)
        batch = {
            "windows": torch.from_numpy(np.stack(windows)),
            "targets": self.reader.encode_targets(sequences),
            "sound": torch.tensor(sound, dtype=torch.float32),
        }
        if self.reader.locator:
            batch |= _strips(lines, np.clip(len(numbers) // WINDOWS_PER_STRIP, 1, MAX_STRIPS))
        return batch

    def _windows(self, line: Line, rng: np.random.Generator) -> list[Labelled]:
        decompose = self.synth.lexicon.decompose
        if width := self.reader.config.line_width:
            (window,) = line_window(line.picture, width, line.vertical)
            return [Labelled(window, decompose(line.text), 1)]
        chosen = ideograph_mask(line) | (rng.random(len(line.text)) < OTHER_SCRIPT_SHARE)
        chosen[0] |= not chosen.any()
        labelled = []
        windows = self._cut(line.picture, line.boxes[chosen], rng)
        for window, place in zip(windows, np.flatnonzero(chosen), strict=True):
            fault = line.faults[place]
            tokens = fault.tokens if fault else decompose(line.text[place])
            # Only the lexicon can refute an invented glyph. A network that tried to would
            # also refute the rare characters that it has not seen.
            labelled.append(Labelled(window, tokens, not fault or fault.kind == INVENTED))
        return labelled

    def _example_windows(self, rng: np.random.Generator) -> Iterator[Labelled]:
        while self.examples:
            example = pick(rng, self.examples)
            windows = self._cut(example.picture, example.boxes, rng)
            for window, character, sound in zip(windows, example.text, example.sound, strict=True):
                tokens = self.synth.lexicon.decompose(character) if sound > 0.5 else None
                yield Labelled(window, tokens, sound)

    def _cut(self, picture: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = boxes + rng.normal(0, JITTER, boxes.shape) * sizes
        return glyph_windows(picture, boxes, self.reader.config.window)


def ideograph_mask(line: Line) -> np.ndarray:
    return np.array([is_ideograph(character) for character in line.text])


def _strips(lines: Sequence[Line], count: int) -> dict[str, Tensor]:
    """The lines end to end, cut into `count` strips, so that every batch has one shape."""
    strips, targets, missing = [], [], count * STRIP_WIDTH
    for line in cycle(lines):
        picture, boxes = line.picture, line.boxes[ideograph_mask(line)]
        strip, scale = to_strip(lying(picture) if line.vertical else picture)
        boxes = lying_boxes(boxes) if line.vertical else boxes
        strips.append(strip[..., :missing])
        targets.append(column_targets(boxes, scale, strip.shape[-1])[:, : missing // STRIDE])
        missing -= strips[-1].shape[-1]
        if not missing:
            break
    return {
        name: torch.stack(torch.from_numpy(np.concatenate(parts, -1)).chunk(count, -1))
        for name, parts in [("strips", strips), ("columns", targets)]
    }
