"""rollouts.html and its W&B table: training pictures with their readings and rewards."""

import base64
import json
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jinja2 import Environment, PackageLoader
from PIL import Image, ImageDraw
from torch import Tensor

from common.io.files import read_text, replacing, write_json, write_text
from common.runs.log import RunLog
from common.text.fonts import default_face
from common.text.prompts import Prompt
from poca.rewards import Reward
from poca.rewards.ocr import OcrReward
from poca.rewards.scores import Verdict
from poca.training.plan import Plan, Sample

PAGE, ROLLOUTS = "rollouts.html", "rollouts"  # in a run; the folder has one for each shown step
RECORD = "groups.json"
MEMBERS = 16  # of a group, at most
MAX_SIDE = 768
INKS = {"malformed": "#ff9500", "wrong": "#ff2d2d", "missing": "#a64dff"}


def is_shown(plan: Plan, sample: Sample) -> bool:
    """The first group and the last, which under a curriculum are the easiest and the hardest."""
    return sample.group in (0, len(plan.prompts) - 1) and sample.member < MEMBERS


def add_step(
    run: Path,
    plan: Plan,
    verdicts: Mapping[Sample, Verdict],
    advantages: Tensor,
    rewards: Mapping[str, Reward],
    ocr: OcrReward,
    log: RunLog,
) -> None:
    folder, groups, table = run / ROLLOUTS / f"step-{plan.step + 1:06}", [], []
    shown = [sample for sample in plan.requests if is_shown(plan, sample)]
    for group in sorted({sample.group for sample in shown}):
        prompt, cards = plan.prompts[group], []
        samples = sorted((s for s in shown if s.group == group), key=lambda s: -advantages[s])
        pixels = np.stack([np.asarray(verdicts[sample].picture) for sample in samples])
        readings, marks = _read(pixels, prompt, rewards, ocr)
        for sample, array, reading, characters in zip(
            samples, pixels, readings, marks, strict=True
        ):
            picture, name = _marked(array, characters), f"{group}-{sample.member}.jpg"
            with replacing(folder / name) as file:
                picture.save(file, quality=88)
            scores = dict(zip(rewards, verdicts[sample].rewards, strict=True))
            statuses = [(character, status) for character, _, status in characters]
            values = {"reading": " / ".join(reading), "advantage": float(advantages[sample])}
            cards.append({"file": name, "characters": statuses, "rewards": scores, **values})
            faults = ", ".join(f"{c} {status}" for c, status in statuses if status in INKS)
            columns = {f"reward/{key}": value for key, value in scores.items()}
            row = {"group": group, "prompt": prompt.prompt, "picture": picture, "faults": faults}
            table.append(row | values | columns)
        groups.append({"prompt": prompt.prompt, "text": prompt.text, "cards": cards})
    write_json(folder / RECORD, {"step": plan.step + 1, "groups": groups})
    log.table("rollouts", table)
    _write_page(run, newest=folder)


@torch.no_grad()
def _read(
    pixels: np.ndarray, prompt: Prompt, rewards: Mapping[str, Reward], ocr: OcrReward
) -> tuple[list[list[str]], list[list[Any]]]:
    """What OCR reads in each picture, and each character as a reward that explains sees it."""
    nothing: list[list[Any]] = [[] for _ in pixels]
    if not prompt.text:
        return nothing, nothing
    inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, [prompt] * len(pixels)
    explain = next((x.explain for x in rewards.values() if hasattr(x, "explain")), None)
    return ocr.read_regions(*inputs), explain(*inputs) if explain else nothing


def _marked(pixels: np.ndarray, characters: list[Any]) -> Image.Image:
    picture = Image.fromarray(pixels)
    pen, width = ImageDraw.Draw(picture), max(max(picture.size) // 256, 1)
    for _, box, status in characters:
        if box and status in INKS:
            pen.rectangle(box, outline=INKS[status], width=width)
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    return picture


def _write_page(run: Path, newest: Path) -> None:
    steps = []
    for folder in sorted((run / ROLLOUTS).glob("step-*"), reverse=True):
        if folder > newest:  # from before a crash; the resumed run draws it again
            shutil.rmtree(folder)
        elif (folder / RECORD).exists():
            record = json.loads(read_text(folder / RECORD))
            steps.append(record | {"folder": f"{ROLLOUTS}/{folder.name}"})
    pages = Environment(loader=PackageLoader("poca.training", ""), autoescape=True)
    render = partial(
        pages.get_template(PAGE).render, name=run.resolve().name, steps=steps, inks=INKS
    )
    # The machines that train often have no Chinese font.
    write_text(run / PAGE, render(font=base64.b64encode(default_face().subset(render())).decode()))
