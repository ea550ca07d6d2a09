"""Labelled evidence for the verifier to learn from. OCR is frozen, so it is gathered once."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from torch import Tensor

from common.config.hardware import uses_bf16
from common.console import console
from common.errors import require, require_between, require_positive
from common.io.jobs import claim_job
from common.io.provenance import Sources, named
from common.io.weights import read_tensors, write_tensors
from common.ocr.bands import Band
from common.ocr.engine import CPU, TextBox, shared_ocr
from common.ocr.matching import match
from common.seeds import rng_for
from common.text.fonts import FONT_FOLDER, Face
from idspect.judge.evidence import Claim, gather_evidence
from idspect.judge.places import LocatedBox
from idspect.lexicon.table import Lexicon, load_lexicon
from idspect.reader.model import Reader, find_weights
from idspect.synth.faces import find_faces
from idspect.synth.repainter import REPAINTER_FILE, Repainter
from idspect.synth.specimens import KINDS, Specimen, Specimens
from idspect.synth.strokes import StrokeData

Examples = dict[str, Tensor]  # `Evidence`, each claim's `reference`, and `label`: a place in KINDS
LETTERING_FOLDER = FONT_FOLDER.parent / "lettering"  # where `make lettering` puts more fonts
LINES_PER_SHARD = 250
# The families of the two sets that do not train the head. Calibration has the others' too.
CALIBRATION = "AR PL UKai", "AR PL UMing", "Droid", "Oswald", "Caveat", "EB Garamond"
TEST = "LXGW WenKai", "WenQuanYi Zen Hei", "Fredoka", "Roboto Slab"


@dataclass
class ExamplesConfig:
    folder: str = "runs/verifier-examples"
    repainter: str = "runs/repainter"  # a run of `idspect train-repainter`
    training: int = 16_000  # lines
    calibration: int = 3000
    test: int = 2000
    vae: str = "stabilityai/sd-vae-ft-mse"
    vae_share: float = 0.01  # of the lines; one costs as much as fifteen others

    def __post_init__(self) -> None:
        require_positive(self, "training", "calibration", "test", prefix="examples.")
        require_between(self, 0, 1, "vae_share", prefix="examples.")

    def sources(self) -> Sources:
        return {
            "examples.repainter": [Path(self.repainter, REPAINTER_FILE)],
            "examples.vae": named(self.vae),
            "the fonts": [FONT_FOLDER, LETTERING_FOLDER],
            "the reader": [find_weights(None)],
        }


def load_examples(config: ExamplesConfig) -> dict[str, Examples]:
    """The three sets. Shards that the folder lacks are made first."""
    counts = {name: getattr(config, name) for name in ("test", "calibration", "training")}
    settings = {k: v for k, v in asdict(config).items() if k != "folder" and k not in counts}
    with claim_job(Path(config.folder), "examples.json", settings, config.sources()) as folder:
        shards = {
            (name, lines): folder / f"{name}-{lines.start}-{lines.stop}.safetensors"
            for name, count in counts.items()
            for start in range(0, count, LINES_PER_SHARD)
            for lines in [range(count)[start : start + LINES_PER_SHARD]]
        }
        if missing := [key for key, path in shards.items() if not path.exists()]:
            make = _maker(config)
            for key in track(missing, "drawing examples", console=console):
                write_tensors(shards[key], make(*key))
    return {
        name: joined([read_tensors(path) for (owner, _), path in shards.items() if owner == name])
        for name in counts
    }


def joined(parts: Sequence[Examples]) -> Examples:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def as_examples(
    labelled: Sequence[tuple[Claim, int]], reader: Reader | None, lexicon: Lexicon
) -> Examples:
    claims = [claim for claim, _ in labelled]
    evidence = gather_evidence(claims, shared_ocr(), reader, lexicon)
    references = [claim.reference for claim in claims]
    return {
        "clues": evidence.clues,
        "kinds": evidence.kinds,
        "views": evidence.views.half(),
        "reference": torch.tensor([(ord(character), lying) for character, lying in references]),
        "label": torch.tensor([label for _, label in labelled]),
    }


def _maker(config: ExamplesConfig) -> Callable[[str, range], Examples]:
    lexicon, reader = load_lexicon(), Reader.load().place(CPU, uses_bf16("auto", CPU))
    specimens = Specimens(StrokeData(FONT_FOLDER, lexicon), Repainter.load(Path(config.repainter)))
    faces = [*find_faces(None), *map(Face, sorted(LETTERING_FOLDER.glob("*.tt[fc]")))]
    seen = [face for face in faces if not face.family.startswith(CALIBRATION + TEST)]
    sets = {
        "training": [seen],
        "calibration": [seen, [face for face in faces if face.family.startswith(CALIBRATION)]],
        "test": [[face for face in faces if face.family.startswith(TEST)]],
    }

    def make(name: str, numbers: range) -> Examples:
        drawn = []
        for number in numbers:
            rng, choices = (
                rng_for("specimen", name, number),
                list(filter(None, sets[name])) or [seen],
            )
            vae = _round_trip(config.vae) if rng.random() < config.vae_share else None
            drawn.append(specimens.draw(choices[number % len(choices)], rng, vae, name != "test"))
        labelled = _labelled(drawn, reader)
        require(labelled, "OCR found no text in the examples")
        return as_examples(labelled, None if name == "training" else reader, lexicon)

    return make


@torch.no_grad()
def _labelled(specimens: Sequence[Specimen], reader: Reader) -> list[tuple[Claim, int]]:
    """Glyphs are found and matched as they are in use, mistakes and all."""
    labelled = []
    spellings = shared_ocr().spell([specimen.picture for specimen in specimens])
    for (picture, text, kinds, vertical), spelling in zip(specimens, spellings, strict=True):
        end = np.array([0, 1] if vertical else [1, 0]) * picture.shape[1]
        box = TextBox(Band(np.array([0 * end, end]), len(picture)), picture, spelling)
        (pairs,) = match([LocatedBox.of(box, reader, vertical)], [text]).regions
        for (character, mark), kind in zip((p for p in pairs if p.expected), kinds, strict=True):
            if mark and character and character.isalnum():
                labelled.append((Claim(mark, character), KINDS.index(kind)))
    return labelled


@cache
def _round_trip(source: str) -> Callable[[np.ndarray], np.ndarray]:
    from diffusers import AutoencoderKL

    dtype = torch.bfloat16 if uses_bf16("auto", CPU) else torch.float32
    vae = AutoencoderKL.from_pretrained(source, torch_dtype=dtype)

    @torch.no_grad()
    def through(picture: np.ndarray) -> np.ndarray:
        height, width, _ = picture.shape
        padded = np.pad(picture, [(0, -height % 8), (0, -width % 8), (0, 0)], "edge")
        pixels = torch.from_numpy(padded).permute(2, 0, 1)[None].to(dtype) / 127.5 - 1
        decoded = vae(pixels).sample[0, :, :height, :width].permute(1, 2, 0).float()
        return (127.5 * (decoded + 1)).clamp(0, 255).byte().contiguous().numpy()

    return through
