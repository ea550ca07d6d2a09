"""IDSynth lines as training batches: windows for the reader, strips for the locator."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from common.data import StepData
from common.ranks import my_share
from common.seeds import rng_for
from common.supervised import SupervisedConfig
from common.text import is_ideograph
from idspect.reader.locator import STRIDE, column_targets, to_strip
from idspect.reader.model import Reader
from idspect.reader.windows import glyph_windows, line_window, lying, lying_boxes
from idspect.synth.lines import IDSynth, Line

STRIP_WIDTH = 256
WINDOWS_PER_STRIP = 16
OTHER_SCRIPT_SHARE = 0.15  # of Latin and digits get a window, labelled with no tokens
JITTER = 0.035  # of a box's size, about the locator's own error


class ReaderData(StepData[dict[str, Tensor]]):
    """A curriculum's items are the characters of the alphabet."""

    def __init__(
        self, config: SupervisedConfig, synth: IDSynth, reader: Reader, lines: int | None
    ) -> None:
        super().__init__(config.steps, config.seed, len(synth.alphabet), config.workers)
        self.mixture = synth.mixture
        self.synth, self.reader, self.lines = synth, reader, lines
        self.batch_size = config.batch_size

    def make_batch(self, step: int) -> dict[str, Tensor]:
        # A line gives at least one window, so no two steps or ranks share a line's number.
        numbers = my_share(range(step * self.batch_size, (step + 1) * self.batch_size))
        lines, windows, texts = [], [], []
        for number in numbers:
            line = self.synth.line(number % self.lines if self.lines else number, self.mixture)
            cut, labels = self._windows(line, rng_for(self.seed, "windows", number))
            lines.append(line)
            windows.append(cut)
            texts += labels
            if len(texts) >= len(numbers):
                break
        sequences = [self.synth.lexicon.decompose(text) for text in texts[: len(numbers)]]
        batch = {
            "windows": torch.from_numpy(np.concatenate(windows)[: len(numbers)]),
            "targets": self.reader.encode_targets(sequences),
        }
        if self.reader.locator:
            batch |= _strips(lines, max(len(numbers) // WINDOWS_PER_STRIP, 1))
        return batch

    def _windows(self, line: Line, rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
        if width := self.reader.config.line_width:
            return line_window(line.picture, width, line.vertical), [line.text]
        chosen = ideograph_mask(line) | (rng.random(len(line.text)) < OTHER_SCRIPT_SHARE)
        chosen[0] |= not chosen.any()
        boxes = line.boxes[chosen]
        sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = boxes + rng.normal(0, JITTER, boxes.shape) * sizes
        return glyph_windows(line.picture, boxes), [line.text[i] for i in np.flatnonzero(chosen)]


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
