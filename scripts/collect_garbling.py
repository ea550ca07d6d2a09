"""Draw signs with the embedded generator and label each glyph, for `idspect train examples=…`.

Usage: collect_garbling.py FOLDER PICTURES

A glyph is compared with its character in each typeface that the generator knows. It is sound if
one of them fits everywhere, and faulty if all of them are off somewhere by about a stroke.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import track

from common.config.loading import load_config
from common.io.files import write_text
from common.ocr.pictures import to_pil
from common.seeds import pick, rng_for
from common.text.fonts import default_face
from poca.config import PolicyConfig
from poca.datasets.builtin import common_characters, sign
from poca.generators.signs.fidelity import drawn_ink
from poca.generators.signs.layout import draw_in_face, lay_out
from poca.generators.signs.pretrain import SIZE, PretrainConfig
from poca.parts import Drawing
from poca.training.evaluation import fixed_requests

BATCH = 20
HINTS, VARIETIES = (8, 10, 12, 14, 16, 16, 16, 16), (0, 0, 0.3, 0.5, 0.7, 0.7, 1)
SOUND_BELOW, FAULTY_ABOVE = 0.35, 0.75  # of the ink's contrast; labels are soft between


def worst_mismatch(drawn, true):
    """The largest local difference, once brightness and contrast are fitted."""
    contrast, ground = np.polyfit(true.ravel(), drawn.ravel(), 1)
    difference = (drawn - ground) / max(contrast, 1e-3) - true
    return np.abs(cv2.GaussianBlur(difference, (0, 0), 1.0)).max()


def label(image, prompt, faces):
    lines, drawn = lay_out(prompt.text, SIZE), drawn_ink(image, prompt)
    inks = [draw_in_face(lines, SIZE, face) for face in faces]
    boxes = [(x0, row.top, x1, row.top + row.em) for row in lines for x0, x1 in row.cells()]
    cells = [np.s_[y0:y1, x0:x1] for x0, y0, x1, y1 in boxes]
    mismatches = [min(worst_mismatch(drawn[cell], ink[cell]) for ink in inks) for cell in cells]
    sound = np.interp(mismatches, (SOUND_BELOW, FAULTY_ABOVE), (1, 0)).round(2).tolist()
    # The em box is a pixel larger than the ink that the reader's boxes enclose.
    boxes = np.add(boxes, (1, 1, -1, -1)).tolist()
    return {"text": "".join(prompt.text), "boxes": boxes, "sound": sound}


def collect(folder, count):
    faces = [default_face(), *load_config(PretrainConfig, ["typefaces"], "generator").faces()]
    alphabet, rows = common_characters(held_out=False), []
    folder.mkdir(parents=True, exist_ok=True)
    policies = {}
    for variety in set(VARIETIES):
        settings = ["trainer.precision=auto", f"generator.variety={variety}"]
        drawing = Drawing.from_config(load_config(PolicyConfig, settings, "poca"))
        policies[variety] = drawing.load_policy([], folder, torch.device("cpu"))
    for first in track(range(0, count, BATCH), "drawing"):
        rng = rng_for("garbling", first)
        policy = policies[pick(rng, VARIETIES)]
        policy.generator.hint = pick(rng, HINTS)
        prompts = [sign(*map("".join, rng.choice(alphabet, (2, 4)))) for _ in range(BATCH)]
        images = policy.pictures(fixed_requests(prompts, first), policy.evaluation)
        for number, (image, prompt) in enumerate(zip(images, prompts, strict=True), first):
            name = f"{number:06}.jpg"
            to_pil(image).save(folder / name, quality=88)
            rows.append({"image": name, **label(image.numpy(), prompt, faces)})
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    write_text(folder / "examples.jsonl", "".join(lines))


if __name__ == "__main__":
    collect(Path(sys.argv[1]), int(sys.argv[2]))
