"""A benchmark's pictures: found in a folder, or drawn by a run into one."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from rich.progress import track

from common.batches import batched_by
from common.config.hardware import default_device
from common.console import console, warn
from common.errors import InputError, require
from common.ocr.pictures import pictures_in, save_picture, to_pil
from common.seeds import seed_for
from common.text.prompts import Prompt
from poca.benchmarks.anyword import SIDE
from poca.benchmarks.files import Benchmark, Case
from poca.parts import Drawing
from poca.policy.rollout import Request


class Shot(NamedTuple):
    case: Case
    path: Path
    placed: Prompt  # with the polygons of its lines, if their places are known
    is_on_square: bool = False  # whether those are on SIDE² pixels, and not on the picture's


def find_shots(
    folder: Path, benchmark: Benchmark, cases: Sequence[Case], partial: bool
) -> list[Shot]:
    """Named NAME_N, as the benchmarks name them, or else numbered by `poca sample --prompts`."""
    paths = pictures_in(folder)
    by_name: dict[str, list[Path]] = defaultdict(list)
    numbers = [int(path.stem) if path.stem.isdecimal() else None for path in paths]
    if numbers == list(range(1, len(benchmark.cases) + 1)):
        by_name.update((c.name, [path]) for c, path in zip(benchmark.cases, paths, strict=True))
    else:
        for path in paths:
            if named := re.fullmatch(r"(.+)_\d+", path.stem):
                is_number = named[1].isdecimal() and benchmark.kind != "AnyText-benchmark"
                by_name[str(int(named[1])) if is_number else named[1]].append(path)
    absent = [benchmark.picture_name(case, 0) for case in cases if not by_name[case.name]]
    _check_gaps([f"{folder} has no picture such as {name}" for name in absent], cases, partial)
    is_on_square = benchmark.kind == "AnyText-benchmark"
    return [Shot(c, path, c.prompt, is_on_square) for c in cases for path in by_name[c.name]]


def _check_gaps(gaps: Sequence[str], cases: Sequence[Case], partial: bool) -> None:
    summary = "\n".join([f"{len(gaps)} of {len(cases)} prompts have no picture:", *gaps[:5]])
    require(len(gaps) < len(cases), summary)
    require(partial or not gaps, f"{summary}\nWith partial=true the others are evaluated.")
    if gaps:
        warn(summary)


def plan_shots(
    drawing: Drawing,
    folder: Path,
    benchmark: Benchmark,
    cases: Sequence[Case],
    samples: int,
    partial: bool,
) -> dict[Shot, Prompt]:
    """Each picture to draw, with the prompt that the generator is given."""
    shots, refusals = {}, []
    size = getattr(drawing.generator, "size", SIDE)
    width, height = getattr(drawing.generator, "picture_size", (size, size))
    for case in cases:
        is_anytext = benchmark.kind == "AnyText-benchmark"
        wanted = case.prompt.scaled(width / SIDE, height / SIDE) if is_anytext else case.prompt
        try:
            prompt = drawing.prepare(wanted)
        except InputError as error:
            refusals.append(f"prompt {case.name}: {error}")
            continue
        if is_anytext and not prompt.polygons:  # this generator must be told the words
            words = " and ".join(f"“{line}”" for line in prompt.text)
            prompt = replace(prompt, prompt=f"{prompt.prompt}, with the words {words}")
        placed = replace(prompt, prompt=case.prompt.prompt)
        for sample in range(samples):
            shots[Shot(case, folder / benchmark.picture_name(case, sample), placed)] = prompt
    _check_gaps(refusals, cases, partial)
    return shots


def moved(shots: Mapping[Shot, Prompt], folder: Path) -> dict[Shot, Prompt]:
    """A picture's noise follows from its name, so these start from the same."""
    return {shot._replace(path=folder / shot.path.name): prompt for shot, prompt in shots.items()}


def draw_shots(
    drawing: Drawing,
    adapter: Path | None,
    shots: Mapping[Shot, Prompt],
    base_shots: Mapping[Shot, Prompt],
    seed: int,
    cache: Path,
) -> None:
    """Those that are not there yet. The model is loaded once for both kinds."""
    missing = {s: p for s, p in {**shots, **base_shots}.items() if not s.path.exists()}
    if not missing:
        return
    device = default_device(drawing.config.trainer)
    policy = drawing.load_trained(list(dict.fromkeys(missing.values())), cache, device, adapter)

    def draw(wanted: list[Shot], title: str) -> None:
        batches = batched_by(wanted, drawing.config.batch_size, lambda shot: missing[shot].size)
        for batch in track(batches, title, console=console, disable=not batches):
            requests = [Request(missing[s], seed_for("eval", seed, s.path.name)) for s in batch]
            images = policy.pictures(requests, policy.evaluation)
            for shot, image in zip(batch, images, strict=True):
                save_picture(to_pil(image.nan_to_num()), shot.path)

    draw([shot for shot in shots if shot in missing], "drawing")
    if adapter:
        zeros = {name: torch.zeros_like(rows) for name, rows in policy.adapter.state().items()}
        policy.adapter.load_state(zeros, adapter)
    draw([shot for shot in base_shots if shot in missing], "drawing the base model's")
