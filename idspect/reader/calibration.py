"""The last step of training a critic: turning its verdicts into probabilities."""

import numpy as np

from common.batches import batched
from common.text.characters import is_ideograph
from idspect.reader.critic import clues
from idspect.reader.model import LINES_PER_BATCH, Reader
from idspect.synth.lines import IDSynth


def calibrate(reader: Reader, synth: IDSynth, count: int) -> None:
    """On `count` lines that training never drew, with glyphs found as they are in use."""
    observed, is_sound = [], []
    for numbers in batched(range(-count, 0), LINES_PER_BATCH):
        lines = [synth.line(number) for number in numbers]
        for line, readings in zip(lines, reader.read([x.picture for x in lines]), strict=True):
            for reading in readings:
                nearest = np.abs(line.boxes - reading.box).sum(1).argmin()
                if is_ideograph(line.text[nearest]):
                    is_character = bool(synth.lexicon.spelled_by(reading.tokens))
                    observed.append(clues(reading.verdict, reading.refuted(is_character)))
                    is_sound.append(not line.faults[nearest])
    if reader.critic and len(set(is_sound)) == 2:
        reader.critic.calibrate(np.array(observed), np.array(is_sound))
