"""How well a reader reads, from whole line crops, so that finding the glyphs counts too."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from rich.progress import track

from common.console import console, warn
from common.ocr.pictures import to_array
from common.seeds import pick, rng_for
from common.text.characters import gb2312
from common.text.fonts import Face
from idspect.lexicon.ids import split_characters
from idspect.lexicon.table import Lexicon, ideographs
from idspect.manifests import read_manifest
from idspect.reader.model import Reader
from idspect.synth.lines import IDSynth, Line, SynthConfig, draw_line

CHARACTERS_PER_LINE = 5


def measure(
    readings: Sequence[Sequence[str]], texts: Sequence[str], lexicon: Lexicon
) -> dict[str, float]:
    """`exact`: the share of glyphs whose whole IDS is right; a spurious glyph is a miss too.

    `similarity`: 1 − token edit distance / the longer length, averaged over lines.
    """
    misses, glyphs, similarities = 0, 0, []
    for tokens, text in zip(readings, texts, strict=True):
        wanted = ["".join(lexicon.tokens(character)) for character in ideographs(text)]
        read = ["".join(character) for character in split_characters(tokens)]
        misses += Levenshtein.distance(read, wanted)
        glyphs += max(len(read), len(wanted))
        similarities.append(Levenshtein.normalized_similarity(tokens, lexicon.decompose(text)))
    return {"exact": 1 - misses / max(glyphs, 1), "similarity": float(np.mean(similarities))}


def measure_lines(reader: Reader, lines: Sequence[Line], lexicon: Lexicon) -> dict[str, float]:
    readings = reader.read_tokens([line.picture for line in lines])
    return measure(readings, [line.text for line in lines], lexicon)


def random_lines(characters: str, faces: Sequence[Face], count: int, clean: bool) -> list[Line]:
    """Each family gets the same number of lines, however many weights it has."""
    families = sorted({face.family.removesuffix(" Light") for face in faces})
    members = [[face for face in faces if face.family.startswith(name)] for name in families]
    lines = []
    for number in range(count):
        rng = rng_for("evaluation", number)
        text = "".join(pick(rng, characters) for _ in range(CHARACTERS_PER_LINE))
        lines.append(draw_line(text, pick(rng, members[number % len(members)]), rng, clean))
    return [line for line in lines if line]


def synthetic_sets(synth: IDSynth, count: int) -> dict[str, list[Line]]:
    """The unseen-font sets are there only if a held-out family is installed."""
    common, seen, unseen = gb2312(1), synth.faces, synth.held_out_faces
    sets = {
        "clean": (common, seen, True),
        "scene": (common, seen, False),
        "unseen_characters": (synth.held_out, seen, True),
        "unseen_fonts": (common, unseen, True),
        "unseen_fonts_scene": (common, unseen, False),
    }
    return {
        name: random_lines(characters, faces, count, clean)
        for name, (characters, faces, clean) in sets.items()
        if faces
    }


def evaluate(
    weights: str | None, lexicon: Lexicon, manifest: Path | None, count: int
) -> dict[str, dict[str, float]]:
    """`idspect eval`."""
    if manifest:
        items = read_manifest(manifest)
        crops = [to_array(item.image) for item in items]
        readings = Reader.load(weights).read_tokens(crops)
        return {manifest.name: measure(readings, ["".join(item.text) for item in items], lexicon)}
    reader, synth = Reader.load(weights), IDSynth(SynthConfig(), lexicon, seed=0)
    if not synth.held_out_faces:
        warn("no held-out font is installed, so unseen fonts are not measured; run `make fonts`")
    sets = track(synthetic_sets(synth, count).items(), "reading", console=console)
    return {name: measure_lines(reader, lines, lexicon) for name, lines in sets}
