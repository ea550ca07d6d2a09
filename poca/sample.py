"""`poca sample`: pictures from the embedded generator, or from a run's."""

from collections.abc import Sequence
from pathlib import Path

from rich.progress import track

from common.config import load_config
from common.console import console
from common.errors import require
from common.hardware import default_device
from common.images import save_picture, to_pil
from common.prompts import Prompt
from common.ranks import batched
from common.run_folder import CONFIG
from poca.builtin_prompts import open_prompts
from poca.config import PolicyConfig
from poca.evaluation import fixed_requests
from poca.parts import Drawing
from poca.policy import BEST_ADAPTER, LATEST_ADAPTER


def sample(
    run: Path | None,
    prompt: str | None,
    prompts_file: str | None,
    output: Path,
    best: bool,
    seed: int,
    overrides: Sequence[str],
) -> None:
    require(not run or (run / CONFIG).is_file(), f"{run} is no run folder: it has no {CONFIG}")
    config = load_config(PolicyConfig, [*([str(run / CONFIG)] if run else []), *overrides], "poca")
    drawing = Drawing.from_config(config)
    if prompts_file:
        prompts = open_prompts(prompts_file, drawing.generator.prepare)
        digits = max(len(str(len(prompts))), 4)
        paths = [output / f"{number:0{digits}}.png" for number in range(1, len(prompts) + 1)]
    else:
        prompts, paths = [drawing.generator.prepare(Prompt.from_row({"prompt": prompt}))], [output]

    policy = drawing.load_policy()
    if run:
        policy.load_adapter(run / (BEST_ADAPTER if best else LATEST_ADAPTER))
    policy.to(default_device(config.trainer))
    jobs = batched(list(zip(fixed_requests(prompts, seed), paths, strict=True)), config.micro_batch)
    for batch in track(jobs, "drawing", console=console, disable=len(jobs) == 1):
        images = policy.pictures([request for request, _ in batch])
        for image, (_, path) in zip(images, batch, strict=True):
            save_picture(to_pil(image), path)
    console.print(f"Wrote {output}")
