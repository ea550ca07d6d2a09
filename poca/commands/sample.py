"""`poca sample`: pictures from the embedded generator, or from a run's."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from rich.progress import track

from common.batches import batched
from common.config.hardware import default_device
from common.config.loading import load_config
from common.config.parts import TARGET, build
from common.console import console
from common.ocr.pictures import save_picture, to_pil
from common.seeds import seed_for
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.datasets.builtin import open_prompts
from poca.parts import Drawing, adapter_folder, load_run_config
from poca.policy.rollout import Request
from poca.training.evaluation import fixed_requests

TEXT_JUDGE = {TARGET: "idspect.Inspector"}


def sample(
    run: Path | None,
    prompt: str | None,
    prompts_file: str | None,
    output: Path,
    best: bool,
    seed: int,
    overrides: Sequence[str],
    best_of: int,
) -> None:
    config = (
        load_run_config(run, overrides) if run else load_config(PolicyConfig, overrides, "poca")
    )
    drawing = Drawing.from_config(config)
    if prompts_file:
        prompts = open_prompts(prompts_file, drawing.generator.prepare)
        digits = max(len(str(len(prompts))), 4)
        paths = [output / f"{number:0{digits}}.png" for number in range(1, len(prompts) + 1)]
    else:
        prompts, paths = [drawing.generator.prepare(Prompt.from_row({"prompt": prompt}))], [output]

    with TemporaryDirectory() as cache:
        device = default_device(config.trainer)
        adapter = adapter_folder(run, best) if run else None
        policy = drawing.load_trained(prompts, Path(cache), device, adapter)
        judge = build(dict(TEXT_JUDGE), "--best-of") if best_of > 1 else None
        jobs = list(zip(fixed_requests(prompts, seed), paths, strict=True))
        batches = batched(jobs, max(config.micro_batch // best_of, 1))
        for batch in track(batches, "drawing", console=console, disable=len(batches) == 1):
            tries = [_retry(request, number) for request, _ in batch for number in range(best_of)]
            parts = batched(tries, config.micro_batch)
            images = torch.cat([policy.pictures(part, policy.evaluation).cpu() for part in parts])
            scores = (
                judge(images, [request.prompt for request in tries]) if judge else [0] * len(tries)
            )
            winners = torch.tensor(scores).view(-1, best_of).argmax(1)
            for number, (winner, (_, path)) in enumerate(zip(winners, batch, strict=True)):
                save_picture(to_pil(images[number * best_of + winner]), path)
    console.print(f"Wrote {output}")


def _retry(request: Request, number: int) -> Request:
    """The first try is the plain picture, so more tries never do worse."""
    return Request(request.prompt, seed_for(request.start_seed, number)) if number else request
