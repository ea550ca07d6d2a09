"""The `poca` command. Imports wait until a command runs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from common.console import Settings, new_app, reports_errors
from common.errors import require

app = new_app("Post-train an image generator to write text correctly.")
data = new_app("Work with prompt files.")
app.add_typer(data, name="data")

BestOption = Annotated[bool, Option("--best", help="Use the best-evaluated adapter.")]
StepOption = Annotated[int | None, Option(help="Use the adapter kept at this step.")]


@app.command()
@reports_errors
def train(settings: Settings = None) -> None:
    """Post-train with GRPO. The same command resumes an unfinished run."""
    from poca.commands.train import train

    train(settings or [])


@app.command()
@reports_errors
def sample(
    arguments: Annotated[list[str] | None, Argument(metavar="[RUN] [PROMPT]")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A picture, or with --prompts a folder.")
    ] = None,
    prompts: Annotated[str | None, Option(metavar="FILE", help="Draw each prompt in it.")] = None,
    seed: int = 0,
    best: BestOption = False,
    step: StepOption = None,
    base: Annotated[bool, Option("--base", help="Draw without the run's adapter.")] = False,
    size: Annotated[str | None, Option(metavar="WxH", help="For prompts without one.")] = None,
    best_of: Annotated[int, Option(min=1, help="Draw this many, and keep the best text.")] = 1,
    repair: Annotated[
        int, Option(min=0, metavar="N", help="Redraw the faulty characters, up to N times.")
    ] = 0,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as generator.hint=12.")
    ] = None,
) -> None:
    """Draw with a run's adapter, or without RUN with the embedded generator alone."""
    runs = list(arguments or [])
    prompt = runs.pop() if runs and not prompts else None
    require(
        (prompt or prompts) and len(runs) < 2, 'expected [RUN] "PROMPT" or [RUN] --prompts FILE'
    )
    chooses = best or step is not None
    require(runs or not chooses, "--best and --step need a RUN")
    require(not (base and chooses), "--base draws without an adapter, so none can be chosen")
    from poca.commands.sample import sample
    from poca.parts import adapter_folder

    run = Path(runs[0]) if runs else None
    adapter = adapter_folder(run, best, step) if run and not base else None
    settings = [*(overrides or []), *([f"shapes=[{size}]"] if size else [])]
    sample(run, adapter, prompt, prompts, output, seed, settings, best_of, repair)


@app.command()
@reports_errors
def export(
    run: Path,
    kind: Annotated[Literal["diffusers", "comfyui", "merged"], Option("--format")] = "diffusers",
    output: Annotated[
        Path | None, Option("--output", "-o", help="RUN/export/FORMAT if left out.")
    ] = None,
    best: BestOption = False,
    step: StepOption = None,
) -> None:
    """Write a run's adapter for stock diffusers or ComfyUI, or merge it into the network."""
    from poca.commands.export import export

    export(run, kind, output, best, step)


@app.command("eval")
@reports_errors
def evaluate(
    source: Annotated[Path, Argument(help="A run, or a folder of pictures.")],
    prompts: Annotated[str, Argument(help="A prompt file, builtin:NAME, or a benchmark's file.")],
    settings: Settings = None,
) -> None:
    """Score on your own prompts beside the base model, or on a benchmark. The same command resumes.

    The benchmarks are AnyText-benchmark, LongText-Bench and GenTextEval.
    """
    from poca.benchmarks.run import evaluate
    from poca.datasets.builtin import PREFIX, open_prompts

    builtin = open_prompts(prompts) if prompts.startswith(PREFIX) else []
    evaluate(source, Path(prompts), settings or [], builtin)


@app.command()
@reports_errors
def ablate(settings: Settings = None) -> None:
    """Train each arm of a study (a name in conf/ablations, or a file). The same command resumes."""
    from common.runs.studies import run_study
    from poca.commands.train import configure, train

    run_study(settings or [], "ablations", lambda arguments: configure(arguments)[0], train)


@app.command()
@reports_errors
def compare(
    runs: Annotated[list[Path], Argument(help="Run folders, or a study's.")],
    metric: Annotated[list[str] | None, Option(help="A column of metrics.csv; repeatable.")] = None,
    against: Literal["step", "seconds"] = "step",
    output: Annotated[Path | None, Option("--output", "-o", help="Else curves.png.")] = None,
) -> None:
    """Draw runs' curves. Runs that differ only in their seed become one band."""
    from poca.commands.compare import compare

    compare(runs, metric or [], against, output)


@app.command()
@reports_errors
def workspace(entity: str, project: str = "poca-idspect") -> None:
    """Create a view for comparing reward curves in your W&B account. This goes online."""
    from poca.commands.compare import create_workspace

    create_workspace(entity, project)


@app.command()
@reports_errors
def pretrain(settings: Settings = None) -> None:
    """Pretrain the embedded sign generator from scratch."""
    from poca.generators.signs.pretrain import pretrain

    pretrain(settings or [])


@data.command()
@reports_errors
def show(file: Annotated[str, Argument(help="A prompt file, or builtin:signs.")]) -> None:
    """Print the prompts as they are understood, as JSON Lines."""
    from poca.datasets.builtin import open_prompts

    for prompt in open_prompts(file):
        print(prompt.to_json())


@data.command()
@reports_errors
def build(settings: Settings = None) -> None:
    """Build POCA-20k from local data sets and a captioning endpoint. The same command resumes."""
    from poca.datasets.build import build

    build(settings or [])
