"""The `idspect` command. Imports wait until a command runs, so that `--help` answers at once."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from common.console import Settings, new_app, reports_errors

app = new_app("Check the Chinese characters in a picture, component by component.")

ReaderOption = Annotated[str | None, Option(help="Weights, or a run of `idspect train`.")]
LexiconOption = Annotated[str | None, Option(help="An IDS.TXT, in place of the packaged table.")]
TextOption = Annotated[list[str] | None, Option(help="The target; repeat it for each region.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
MatchingOption = Literal["crop", "consistency", "concatenation", "character"]


@app.command()
@reports_errors
def decompose(text: str, lexicon: LexiconOption = None) -> None:
    """Print each ideograph's tokens and its tree of components."""
    from idspect.display import print_trees
    from idspect.lexicon import load_lexicon

    print_trees(text, load_lexicon(lexicon))


@app.command()
@reports_errors
def inspect(
    image: Path,
    text: TextOption = None,
    as_json: JsonOption = False,
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "crop",
    semantic_weight: float = 0.5,
) -> None:
    """Show what was read in each glyph, and with --text the reward."""
    from idspect.display import print_report
    from idspect.inspector import Inspector

    report = Inspector(reader, lexicon, matching, semantic_weight).inspect(image, text or None)
    if as_json:
        print(json.dumps(asdict(report), ensure_ascii=False))
    else:
        print_report(report)


@app.command()
@reports_errors
def score(
    source: Path,
    text: TextOption = None,
    prompts: Annotated[Path | None, Option(help="One prompt a picture, in name order.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A .jsonl file.")] = None,
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
    matching: MatchingOption = "crop",
    semantic_weight: float = 0.5,
) -> None:
    """Score a folder of pictures, or a manifest with `image` and `text`, as JSON Lines."""
    from idspect.batch import score
    from idspect.inspector import Inspector

    score(
        Inspector(reader, lexicon, matching, semantic_weight), source, text or [], prompts, output
    )


@app.command()
@reports_errors
def synth(settings: Settings = None) -> None:
    """Write IDSynth-1M in shards. The same command resumes."""
    from idspect.synth.shards import synthesize

    synthesize(settings or [])


@app.command()
@reports_errors
def train(settings: Settings = None) -> None:
    """Train an IDS reader. The presets are quick (the default), shipped and paper."""
    from idspect.reader.training import train

    train(settings or [])


@app.command("eval")
@reports_errors
def evaluate(
    manifest: Annotated[Path | None, Argument(help="Line crops, as `image` and `text`.")] = None,
    lines: Annotated[int, Option(min=1, help="In each synthetic set.")] = 600,
    as_json: JsonOption = False,
    reader: ReaderOption = None,
    lexicon: LexiconOption = None,
) -> None:
    """Measure a reader on your own line crops, or else on held-out synthetic ones."""
    from idspect.display import print_measures
    from idspect.lexicon import load_lexicon
    from idspect.reader.evaluation import evaluate

    measures = evaluate(reader, load_lexicon(lexicon), manifest, lines)
    if as_json:
        print(json.dumps(measures))
    else:
        print_measures(measures)
