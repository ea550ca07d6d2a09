"""The `idspect` command. Imports wait until a command runs, so that `--help` answers at once."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from common.console import Settings, new_app, reports_errors
from common.errors import require
from common.io.files import check_is_no_input

app = new_app("Check the Chinese characters in a picture, component by component.")

ReaderOption = Annotated[str | None, Option(help="Weights, or a run of `idspect train`.")]
LexiconOption = Annotated[str | None, Option(help="An IDS.TXT, in place of the packaged table.")]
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
    semantic_weight: float = 0.5,
) -> None:
    """Show what was read in each glyph, and with --text the reward."""
    from common.ocr.pictures import save_picture
    from idspect.judge.inspector import Inspector
    from idspect.lexicon.table import load_lexicon
    from idspect.reports.display import print_report
    from idspect.reports.drawing import draw_report

    if output:
        check_is_no_input(output, [image])
    report = Inspector(reader, lexicon, matching, semantic_weight).inspect(image, text or None)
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
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "graded",
    semantic_weight: float = 0.5,
) -> None:
    """Score a folder of pictures, or a manifest with `image` and `text`."""
    from idspect.commands.score import score
    from idspect.judge.inspector import Inspector

    score(
        Inspector(reader, lexicon, matching, semantic_weight), source, text or [], prompts, output
    )


@app.command()
@reports_errors
def serve(
    host: Annotated[str, Option(help="Anyone who reaches it may use it.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    max_megabytes: Annotated[int, Option(min=1, help="Of one request.")] = 256,
    device: Annotated[str, Option(help="Of the reader.")] = "cpu",
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "graded",
    semantic_weight: float = 0.5,
) -> None:
    """Serve the reward over HTTP, in Flow-Factory's remote protocol."""
    from idspect.judge.inspector import Inspector
    from idspect.plugins.server import serve

    serve(Inspector(reader, lexicon, matching, semantic_weight, device), host, port, max_megabytes)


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
def ablate(settings: Settings = None) -> None:
    """Train a reader for each arm of a study (frequencies or a file). The same command resumes."""
    from common.runs.studies import run_study
    from idspect.reader.training import configure, train

    run_study(settings or [], "ablations/reader", configure, train)


@app.command("eval")
@reports_errors
def evaluate(
    manifest: Annotated[Path | None, Argument(help="Line crops, as `image` and `text`.")] = None,
    lines: Annotated[int, Option(min=1, help="In each synthetic set.")] = 600,
    damage: Annotated[bool, Option("--damage", help="Test intact against damaged lines.")] = False,
    growing: Annotated[
        bool, Option("--growing-damage", help="Each reward, as a glyph loses more strokes.")
    ] = False,
    as_json: JsonOption = False,
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
) -> None:
    """Measure a reader on your own line crops, or else on held-out synthetic ones."""
    from idspect.commands.pair_test import growing_damage, pair_test
    from idspect.judge.inspector import Inspector
    from idspect.lexicon.table import load_lexicon
    from idspect.reader.evaluation import evaluate
    from idspect.reports.display import print_measures

    require(
        damage + growing + bool(manifest) < 2, "choose a manifest, --damage or --growing-damage"
    )
    if damage or growing:
        measures = (pair_test if damage else growing_damage)(Inspector(reader, lexicon), lines)
    else:
        measures = evaluate(reader, load_lexicon(lexicon), manifest, lines)
    if as_json:
        print(json.dumps(measures))
    else:
        print_measures(measures)
