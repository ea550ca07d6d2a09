"""`poca sample`: pictures from the embedded generator, or from a run's."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import track

from common.config import load_config
from common.console import console
from common.hardware import default_device
from common.images import save_picture, to_pil
from common.prompts import Prompt
from common.ranks import batched
from poca.adapter import read_adapter
from poca.builtin_prompts import open_prompts
from poca.config import PolicyConfig
from poca.evaluation import fixed_requests
from poca.parts import Drawing, adapter_folder, load_run_config


def sample(
    run: Path | None,
    prompt: str | None,
    prompts_file: str | None,
    output: Path,
    best: bool,
    seed: int,
    overrides: Sequence[str],
) -> None:
    config = (
        load_run_config(run, overrides) if run else load_config(PolicyConfig, overrides, "poca")
    )
    trained = read_adapter(adapter_folder(run, best))[0] if run else None
    drawing = Drawing.from_config(config)
    if prompts_file:
        prompts = open_prompts(prompts_file, drawing.generator.prepare)
        digits = max(len(str(len(prompts))), 4)
        paths = [output / f"{number:0{digits}}.png" for number in range(1, len(prompts) + 1)]
    else:
        prompts, paths = [drawing.generator.prepare(Prompt.from_row({"prompt": prompt}))], [output]

    with TemporaryDirectory() as cache:
        device = default_device(config.trainer)
        policy = drawing.load_policy(prompts, Path(cache), device).to(device)
        if run and trained:
            policy.adapter.load_state(trained, run)
        jobs = list(zip(fixed_requests(prompts, seed), paths, strict=True))
        batches = batched(jobs, config.micro_batch)
        for batch in track(batches, "drawing", console=console, disable=len(batches) == 1):
            images = policy.pictures([request for request, _ in batch], policy.evaluation)
            for image, (_, path) in zip(images, batch, strict=True):
                save_picture(to_pil(image), path)
    console.print(f"Wrote {output}")
