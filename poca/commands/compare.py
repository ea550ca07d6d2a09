"""`poca compare` and `poca workspace`: several runs' curves side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.console import console
from common.errors import InputError, require
from common.io.files import replacing, set_aside
from common.runs.curves import metrics_in, read_curves
from common.runs.plots import plot_curves
from common.runs.tabulation import print_results

# The workspace's sections, and their plots.
SECTIONS = {
    "Rewards": ["reward/ocr", "reward/clip", "reward/aesthetic"],
    "Held out": ["eval/sen_acc", "eval/ned", "eval/clip", "eval/aesthetic"],
    "Conflict": ["groups/conflict_rate", "pareto/best_size", "pareto/hypervolume"],
    "Health": ["update/grad_norm", "update/kl", "groups/flat"],
}


def compare(
    runs: Sequence[Path], metrics: Sequence[str], against: str, output: Path | None
) -> None:
    curves = read_curves(runs)
    unknown = [metric for metric in metrics if metric not in metrics_in(curves, metric)]
    require(not unknown, f"no run has logged {', '.join(unknown)}")
    metrics = metrics or metrics_in(curves, "reward/") + metrics_in(curves, "eval/")
    output = output or set_aside(Path("curves.png"))
    require(output.suffix.lower() in (".png", ".svg", ".pdf"), f"{output}: use .png, .svg or .pdf")
    with replacing(output) as partial:
        plot_curves(curves, metrics, against).savefig(partial, dpi=110)
    print_results(curves)
    console.print(f"Wrote {output}")


def build_workspace(entity: str, project: str) -> Any:
    from wandb_workspaces.reports.v2 import LinePlot
    from wandb_workspaces.workspaces import Section, Workspace

    sections = [
        Section(name, [LinePlot(title=key, x="Step", y=[key]) for key in keys], is_open=True)
        for name, keys in SECTIONS.items()
    ]
    return Workspace(entity=entity, project=project, name="Reward curves", sections=sections)


def create_workspace(entity: str, project: str) -> None:
    from wandb.errors import Error

    try:
        print(build_workspace(entity, project).save().url)
    except Error as error:
        raise InputError(f"W&B refused: {error}") from None
