"""`poca sample`: pictures from the embedded generator, or from a run's."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from rich.progress import track

from common.batches import batched, batched_by
from common.config.hardware import default_device
from common.config.loading import load_config
from common.config.parts import TARGET, build
from common.console import console
from common.errors import require
from common.io.files import set_aside
from common.ocr.pictures import SUFFIXES, save_picture, to_pil
from common.seeds import seed_for
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.datasets.builtin import open_prompts
from poca.parts import Drawing, check_change_pictures, load_run_config
from poca.policy.repair import Judge, judged, repair
from poca.policy.rollout import Policy, Request
from poca.training.evaluation import fixed_requests

TEXT_JUDGE = {TARGET: "idspect.Inspector"}


def sample(
    run: Path | None,
    adapter: Path | None,
    prompt: str | None,
    prompts_file: str | None,
    output: Path | None,
    seed: int,
    overrides: Sequence[str],
    best_of: int,
    rounds: int,
) -> None:
    config = (
        load_run_config(run, overrides) if run else load_config(PolicyConfig, overrides, "poca")
    )
    check_change_pictures(overrides, config)
    drawing = Drawing.from_config(config)
    if prompts_file:
        prompts = open_prompts(prompts_file, drawing.prepare)
        folder, digits = output or Path("samples"), max(len(str(len(prompts))), 4)
        paths = [folder / f"{number:0{digits}}.png" for number in range(1, len(prompts) + 1)]
        taken = output and any(path.suffix.lower() in SUFFIXES for path in output.glob("*"))
        require(not taken, f"{output} holds pictures already; choose another folder with -o")
    else:
        prompts = [drawing.prepare(Prompt.from_row({"prompt": prompt}, needs_text=False))]
        paths = [output or Path("picture.png")]
    needs_judge = best_of > 1 or rounds > 0
    require(
        not needs_judge or all(x.text for x in prompts),
        "--best-of and --repair need prompts with text",
    )

    with TemporaryDirectory() as cache:
        policy = drawing.load_trained(prompts, Path(cache), default_device(config.trainer), adapter)
        output = output or set_aside(folder if prompts_file else paths[0])
        judge = build(dict(TEXT_JUDGE), "the judge") if needs_judge else None
        if judge:
            judge.load(prompts, policy.loading.device)
        jobs = list(zip(fixed_requests(prompts, seed), paths, strict=True))
        batches = batched_by(
            jobs, max(config.batch_size // best_of, 1), lambda job: job[0].prompt.size
        )
        for batch in track(batches, "drawing", console=console, disable=len(batches) == 1):
            tries = [_retry(request, number) for request, _ in batch for number in range(best_of)]
            requests = [request for request, _ in batch]
            if judge:
                images = _best(policy, judge, tries, best_of, rounds, config.batch_size)
            else:
                images = list(policy.pictures(requests, policy.evaluation).nan_to_num())
            for image, (_, path) in zip(images, batch, strict=True):
                save_picture(to_pil(image), path)
    console.print(f"Wrote {output}")


def _best(
    policy: Policy, judge: Judge, tries: list[Request], best_of: int, rounds: int, batch_size: int
) -> list[torch.Tensor]:
    parts = batched(tries, batch_size)
    drawn = [x for part in parts for x in judged(policy, judge, part, policy.latents(part))]
    winners = [max(rivals, key=lambda x: x.placed) for rivals in batched(drawn, best_of)]
    return [picture.image for picture in repair(policy, judge, winners, rounds)]


def _retry(request: Request, number: int) -> Request:
    """The first try is the plain picture, so more tries never do worse."""
    return Request(request.prompt, seed_for(request.start_seed, number)) if number else request
