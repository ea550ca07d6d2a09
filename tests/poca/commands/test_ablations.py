import json
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, adapter, assert_identical, run, write_prompts
from PIL import Image

from common.config.loading import load_config
from common.io.files import write_text
from common.runs.curves import Curve, read_curves
from common.runs.log import read_metrics
from common.runs.plots import plot_difficulty
from common.runs.studies import Study
from common.runs.tabulation import beside, markdown, results
from common.training.checkpoints import read_checkpoint
from poca.commands.compare import build_workspace
from poca.config import PolicyConfig
from poca.parts import Judges
from poca.training.fronts import plot_fronts, read_groups


def test_results_by_hand():
    def curve(seed, end, seconds):
        rows = [
            {"step": 0, "seconds": 0, "eval/x": 0.2},
            {"step": 9, "seconds": seconds, "eval/x": end},
        ]
        return Curve("a", seed, rows)

    curves = [curve(0, 0.4, 10), curve(1, 0.8, 20)]
    assert results(curves)[1:] == [["base", "", "0.200", ""], ["a", "2", "0.600 ± 0.283", "15 ± 7"]]
    assert results(curves, at_seconds=10)[2][2] == "0.450 ± 0.071"
    Path("paper.csv").write_text("arm,theirs\na,0.9\n")
    lines = markdown(beside(results(curves), Path("paper.csv"))).splitlines()
    assert lines[0].endswith("| theirs |") and lines[-1].endswith("| 15 ± 7 | 0.9 |")


def test_the_ecdf_of_each_stage_by_hand():
    def row(step, tenth):
        return {"step": step} | {f"difficulty/score_from_0.{n}": n == tenth for n in range(10)}

    lines = plot_difficulty([Curve("a", 0, [row(1, 2), {"step": 2}, row(3, 8)])]).axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [[0] * 2 + [1] * 8, [0] * 8 + [1] * 2]


def test_a_study_runs_resumes_and_is_compared():
    write_prompts()
    joint = ["difficulty_reward=all", "curriculum.adaptive=true", "max_prompts=9"]
    study = {"out": "study", "settings": TINY, "seeds": [0, 1], "arms": {"a": [], "=b": joint}}
    Path("study.yaml").write_text(json.dumps(study))
    assert "the arm c: " in run("poca", "ablate", "study.yaml", "arms.c=[lrr=1]", status=2).stderr
    assert not Path("study").exists()
    run("poca", "ablate", "study.yaml")
    trained = adapter("study/a/seed-1")
    run("poca", "ablate", "study.yaml")
    assert_identical(adapter("study/a/seed-1"), trained)
    assert "lr was 0.001" in run("poca", "ablate", "study.yaml", "arms.a=[lr=1]", status=2).stderr
    assert [curve.arm for curve in read_curves([Path("study")])] == ["a", "=b"] * 2
    assert "\n'=b,0," in Path("study/curves.csv").read_text()
    names, groups = read_groups(Path("study/a/seed-0/groups/step-000003.json"))
    logged = read_metrics(Path("study/a/seed-0"))[-1]
    assert groups.mean((0, 1)).tolist() == pytest.approx([logged[f"reward/{n}"] for n in names])
    correlations = [np.corrcoef(group.T)[0, 1] for group in groups.numpy()]
    assert logged["correlation/ocr_clip"] == pytest.approx(np.mean(correlations), abs=1e-4)
    best, worst, _ = plot_fronts(names, groups[0]).axes[0].collections
    assert best.get_offsets()[:, 0].max() == groups[0, :, 0].max()
    assert worst.get_offsets()[:, 1].min() == groups[0, :, 1].min()

    state = read_checkpoint(Path("study/=b/seed-0/checkpoints/last.ckpt"))["PromptData"]
    assert max(max(items, default=0) for items in state["bins"]) < 9
    assert state["shares"] != [0.1, 0.6, 0.3] and sum(state["shares"]) == pytest.approx(1)

    folders = sorted(Path("study").glob("*/seed-*"))
    assert len({curve.arm for curve in read_curves(folders)}) == 2
    run("poca", "compare", *folders, "--against", "seconds")
    run("poca", "compare", "study", "--metric", "eval/ned")
    assert Image.open("curves-1.png").width > max(800, Image.open("curves.png").width)
    assert (
        "no run has logged x" in run("poca", "compare", "study", "--metric", "x", status=2).stderr
    )

    panels = [panel for section in build_workspace("me", "p").sections for panel in section.panels]
    logged = {key for row in read_metrics(folders[0]) for key in row}
    absent = {panel.title for panel in panels} - logged  # the small run has no CLIP and no KL
    assert absent == {"reward/aesthetic", "eval/clip", "eval/aesthetic", "update/kl"}


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("poca", "poca"),
        ("poca", "anytext-poca"),
        ("idspect", "idspect"),
        ("idspect", "qwen-idspect"),
    ],
)
def test_every_arm_is_valid_on_the_small_and_the_real_model(name, base):
    for kind in ("natural", "uniform"):
        write_text(Path(f"runs/ablations/reader/{kind}/seed-0/reader.safetensors"), "")
    study = load_config(Study, [name, f"base={base}"], "ablations")
    configs = [load_config(PolicyConfig, study.arguments(arm, 0), "poca") for arm in study.arms]
    for config in configs:
        Judges.from_config(config)
        config.out = ""
    assert len(set(map(repr, configs))) == len(configs)
