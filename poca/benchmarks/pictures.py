"""A benchmark's pictures: found in a folder, or drawn by a run into one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rich.progress import track

from common.batches import batched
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
    # Where its lines are, on a square of SIDE pixels stretched over it. Without polygons, anywhere.
    placed: Prompt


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
    return [Shot(case, path, case.prompt) for case in cases for path in by_name[case.name]]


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
    for case in cases:
        try:
            prompt = drawing.generator.prepare(case.prompt.scaled(size / SIDE, size / SIDE))
        except InputError as error:
            refusals.append(f"{case.name}: {error}")
            continue
        if case.prompt.polygons and not prompt.polygons:  # this generator must be told the words
            words = " and ".join(f"“{line}”" for line in prompt.text)
            prompt = replace(prompt, prompt=f"{prompt.prompt}, with the words {words}")
        height = getattr(drawing.generator, "height", size)
        placed = replace(prompt.scaled(SIDE / size, SIDE / height), prompt=case.prompt.prompt)
        for sample in range(samples):
            shots[Shot(case, folder / benchmark.picture_name(case, sample), placed)] = prompt
    _check_gaps(refusals, cases, partial)
    return shots


def draw_shots(
    drawing: Drawing, adapter: Path | None, shots: dict[Shot, Prompt], seed: int, cache: Path
) -> None:
    """Those that are not there yet."""
    if not (wanted := [shot for shot in shots if not shot.path.exists()]):
        return
    device = default_device(drawing.config.trainer)
    policy = drawing.load_trained([shots[shot] for shot in wanted], cache, device, adapter)
    for batch in track(batched(wanted, drawing.config.micro_batch), "drawing", console=console):
        requests = [Request(shots[shot], seed_for("eval", seed, shot.path.name)) for shot in batch]
        for shot, image in zip(batch, policy.pictures(requests, policy.evaluation), strict=True):
            save_picture(to_pil(image), shot.path)
