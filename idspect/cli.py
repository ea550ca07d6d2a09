"""The `idspect` command. Imports wait until a command runs, so that `--help` answers at once."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from common.console import Settings, console, new_app, reports_errors
from common.errors import require
from common.io.files import check_is_no_input

app = new_app("Check the text in a picture, character by character and component by component.")

ReaderOption = Annotated[str | None, Option(help="Weights, or a run of `idspect train`.")]
LexiconOption = Annotated[str | None, Option(help="An IDS.TXT, in place of the packaged table.")]
VerifierOption = Annotated[str | None, Option(help="Weights from `idspect adapt`.")]
WeightOption = Annotated[float | None, Option(help="λ; 0 for graded, and else 0.5.")]
DeviceOption = Annotated[str, Option(help="Such as cuda.")]
TextOption = Annotated[list[str] | None, Option(help="The target; repeat it for each region.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
MatchingOption = Literal["graded", "crop", "consistency", "concatenation", "character"]


@app.command()
@reports_errors
def decompose(text: str, lexicon: LexiconOption = None) -> None:
    """Print each ideograph's tokens and its tree of components."""
    from idspect.lexicon.table import load_lexicon
    from idspect.reports.display import print_trees

    print_trees(text, load_lexicon(lexicon))


@app.command()
@reports_errors
def inspect(
    image: Path,
    text: TextOption = None,
    as_json: JsonOption = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Draw it, as a picture.")] = None,
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "graded",
    semantic_weight: WeightOption = None,
    verifier: VerifierOption = None,
) -> None:
    """Show what was read in each glyph, and with --text each verdict and the reward."""
    from common.ocr.pictures import save_picture
    from idspect.judge.inspector import Inspector
    from idspect.judge.scripts import check_can_judge
    from idspect.lexicon.table import load_lexicon
    from idspect.reports.display import print_report
    from idspect.reports.drawing import draw_report

    if output:
        check_is_no_input(output, [image])
    check_can_judge(image, text or ())
    inspector = Inspector(reader, lexicon, matching, semantic_weight, verifier=verifier)
    report = inspector.inspect(image, text or None)
    if as_json:
        print(json.dumps(asdict(report), ensure_ascii=False))
    else:
        print_report(report)
    if output:
        save_picture(draw_report(image, report, load_lexicon(lexicon)), output)


@app.command()
@reports_errors
def score(
    source: Path,
    text: TextOption = None,
    prompts: Annotated[Path | None, Option(help="One prompt a picture, in name order.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .jsonl, .csv or .html.")
    ] = None,
    fail_under: Annotated[
        float | None, Option(metavar="X", help="Exit with 1 if a picture's reward is below X.")
    ] = None,
    require_pass: Annotated[
        bool, Option("--require-pass", help="Exit with 1 if a picture has any fault.")
    ] = False,
    device: DeviceOption = "cpu",
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "graded",
    semantic_weight: WeightOption = None,
    verifier: VerifierOption = None,
) -> None:
    """Score a folder of pictures, or a manifest with `image` and `text`."""
    from idspect.commands.score import score
    from idspect.judge.inspector import Inspector

    inspector = Inspector(reader, lexicon, matching, semantic_weight, device, verifier=verifier)
    score(inspector, source, text or [], prompts, output, fail_under, require_pass)


@app.command()
@reports_errors
def serve(
    host: Annotated[str, Option(help="Anyone who reaches it may use it.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    max_megabytes: Annotated[int, Option(min=1, help="Of one request.")] = 256,
    device: DeviceOption = "cpu",
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "graded",
    semantic_weight: WeightOption = None,
    verifier: VerifierOption = None,
) -> None:
    """Serve the reward over HTTP, in Flow-Factory's remote protocol."""
    from idspect.judge.inspector import Inspector
    from idspect.plugins.server import serve

    inspector = Inspector(reader, lexicon, matching, semantic_weight, device, verifier=verifier)
    serve(inspector, host, port, max_megabytes)


@app.command()
@reports_errors
def synth(settings: Settings = None) -> None:
    """Write IDSynth-1M in shards. The same command resumes."""
    from idspect.synth.shards import synthesize

    synthesize(settings or [])


@app.command()
@reports_errors
def train(settings: Settings = None) -> None:
    """Train an IDS reader. The presets are quick (the default), shipped, damage and paper."""
    from idspect.reader.training import train

    train(settings or [])


@app.command()
@reports_errors
def train_repainter(settings: Settings = None) -> None:
    """Train the diffusion model whose pseudo-characters the verifier learns from."""
    from idspect.fitting.repainter import train

    train(settings or [])


@app.command()
@reports_errors
def train_verifier(settings: Settings = None) -> None:
    """Draw examples, and train and calibrate a verifier on them. The same command resumes."""
    from idspect.fitting.training import train

    train(settings or [])


@app.command()
@reports_errors
def adapt(
    manifest: Annotated[Path, Argument(help="Crops, as `image`, `text` and `verdict`.")],
    output: Annotated[Path, Option("--output", "-o")] = Path("verifier.safetensors"),
    verifier: VerifierOption = None,
) -> None:
    """Adapt the verifier to your own generator's glyphs."""
    from idspect.fitting.adapt import adapt
    from idspect.judge.inspector import Inspector
    from idspect.reports.display import print_measures

    print_measures(adapt(Inspector(verifier=verifier), manifest, output))
    console.print(f"Use it with --verifier {output}")


@app.command()
@reports_errors
def ablate(settings: Settings = None) -> None:
    """Train a reader for each arm of a study (frequencies or a file). The same command resumes."""
    from common.runs.studies import run_study
    from idspect.reader.training import configure, train

    run_study(settings or [], "ablations/reader", configure, train)


@app.command("eval")
@reports_errors
def evaluate(
    manifest: Annotated[Path | None, Argument(help="Labelled pictures, or line crops.")] = None,
    lines: Annotated[int | None, Option(min=1, help="In each synthetic set; 600.")] = None,
    damage: Annotated[bool, Option("--damage", help="Test intact against damaged lines.")] = False,
    growing: Annotated[
        bool, Option("--growing-damage", help="Each reward, as a glyph loses more strokes.")
    ] = False,
    as_json: JsonOption = False,
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    verifier: VerifierOption = None,
) -> None:
    """Measure the Inspector on your labelled pictures, or a reader on line crops."""
    from idspect.commands.agreement import agreement
    from idspect.commands.pair_test import growing_damage, pair_test
    from idspect.judge.inspector import Inspector
    from idspect.labels import read_labelled
    from idspect.lexicon.table import load_lexicon
    from idspect.reader.evaluation import evaluate
    from idspect.reports.display import print_measures

    require(
        damage + growing + bool(manifest) < 2, "choose a manifest, --damage or --growing-damage"
    )
    require(not (manifest and lines), "--lines is for the synthetic sets, not for a manifest")
    inspector, lines = Inspector(reader, lexicon, verifier=verifier), lines or 600
    if damage or growing:
        measures = (pair_test if damage else growing_damage)(inspector, lines)
    elif labelled := manifest and read_labelled(manifest):
        measures = agreement(inspector, labelled)
    else:
        require(not verifier, "--verifier needs labelled pictures: lines measure the reader alone")
        measures = evaluate(reader, load_lexicon(lexicon), manifest, lines)
    if as_json:
        print(json.dumps(measures))
    else:
        print_measures(measures)
