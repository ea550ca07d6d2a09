"""A researcher's own prompts, shapes, LoRA and rewards, and what a run shows them."""

import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import random_models
import torch
from helpers import TINY, adapter, assert_identical, run, write_prompts
from PIL import Image

from common.config.loading import load_config
from common.runs.log import read_metrics
from common.text.prompts import Prompt
from common.training.checkpoints import read_checkpoint
from poca.commands.train import configure
from poca.config import PolicyConfig
from poca.generators.signs.generator import SHIPPED
from poca.training import memory, watch
from poca.training.data import PromptData
from poca.training.grpo import GRPO

MANUAL = Path(__file__).parents[3] / "docs" / "your-own.md"


@pytest.fixture(autouse=True)
def _prompts(_work_in_a_scratch_folder):
    write_prompts(10)


def train(*settings, status=0):
    short = "out=run", "steps=1", "curriculum=null"
    return run("poca", "train", *TINY, *short, *settings, status=status)


def pixels(path):
    return np.array(Image.open(path), int)


def test_the_manuals_page_leads_to_an_adapter_that_stock_diffusers_draws_with(model_folder):
    text = MANUAL.read_text("utf-8")
    for large, small in [("512", "32"), ("640", "48"), ("384", "16"), ("32, 28", "32, 3")]:
        text = text.replace(large, small)
    blocks = {
        kind: "".join(re.findall(f"```{kind}\n(.*?)```", text, re.DOTALL))
        for kind in ("csv", "yaml", "bash", "python")
    }
    Path("my-model").symlink_to(model_folder("qwen"))
    Path("prompts.csv").write_text(blocks["csv"], "utf-8")
    Path("page.yaml").write_text(blocks["yaml"], "utf-8")
    Path("mine.yaml").write_text("""
extends: page.yaml
steps: 1
lr: 0.02
prompts_per_step: 4
group_size: 2
trainer: {precision: fp32}
rollout: {steps: 3, noisy_window: [1]}
rewards: {clip: {_target_: helpers.contrast}}
evaluation: {steps: 3, share: 0.4, measures: {clip: null, aesthetic: null}}
wandb: {mode: disabled}""")
    for line in blocks["bash"].splitlines():
        run(*shlex.split(line))
    exec(blocks["python"], names := {})
    assert np.abs(np.array(names["picture"]) - pixels("after.png")).max() <= 1
    assert np.abs(pixels("before.png") - pixels("after.png")).max() > 5
    sizes = {Image.open(path).size for path in Path("runs/mine/rollouts").rglob("*.jpg")}
    assert sizes and sizes <= {(32, 32), (48, 16), (16, 48)}


class Marks:
    """A text reward that finds every first character wrong."""

    needs_text = True

    def __call__(self, images, prompts):
        assert all(prompt.text and prompt.metadata == {"level": 2} for prompt in prompts)
        return images.mean((1, 2, 3))

    def explain(self, images, prompts):
        return [[(p.text[0][0], (0, 0, 9, 9), "wrong"), ("x", None, "missing")] for p in prompts]


def test_prompts_without_text_mix_in_and_the_page_shows_users_text_as_text(
    model_folder, monkeypatch
):
    monkeypatch.setattr("helpers.Marks", Marks, raising=False)
    rows = [{"prompt": f"<b>{n}", "text": f"<i>{n}" * (n % 2), "level": 2} for n in range(12)]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = """prompts=p.jsonl rewards.ocr._target_=helpers.Marks prompts_per_step=6 steps=2
    evaluation.count=6 evaluation.share=0.5 rollouts_every=1 curriculum.samples=1
    evaluation.measures.light._target_=helpers.brightness wandb.mode=offline""".split()
    settings += random_models.settings("qwen", model_folder("qwen"))
    assert "every reward needs text" in train(*settings, "rewards.clip=null", status=2).stderr
    assert "have no text, such as '<b>" in train(*settings).stderr
    last = read_metrics(Path("run"))[-1]
    assert last["eval/light_no_text"] != last["eval/light"] and last["reward/ocr"] > 0.3
    assert min(last[key] for key in ("groups/drift", "groups/diversity", "spread/ocr")) > 0
    page = Path("run/rollouts.html").read_text("utf-8")
    assert "&lt;b&gt;" in page and "<i>" not in page and 'title="wrong">&lt;<' in page
    pictures = set(re.findall('src="(.*?)"', page))
    assert len(pictures) == 16 and all(Path("run", name).exists() for name in pictures)
    assert list(Path("run/wandb").rglob("rollouts*.table.json"))
    run("poca", "sample", "run", "a cat")


def test_an_edit_is_refused_and_its_advice_leads_to_a_fork():
    train("rewards.mine._target_=helpers.constant", "rewards.mine=null")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("lr: 0.001", "lr: 0.002"))
    refusal = run("poca", "train", config, status=2).stderr
    advice = re.search(r"lr was 0.001, is now 0.002.*add (out=NEW start_from=run)", refusal)
    run("poca", "train", config, *advice[1].split())
    assert_identical(adapter("run"), adapter("NEW", "start"))
    assert read_metrics(Path("NEW"))[1]["groups/drift"] < 1e-5  # from where it began
    shutil.rmtree("run")
    run("poca", "train", "NEW/config.yaml", "steps=2")


def test_weights_go_by_name_in_whatever_order_a_file_lists_the_rewards():
    Path("c.yaml").write_text("rewards: {mine: {_target_: helpers.brightness}}")
    settings = [*TINY, "steps=1", "curriculum=null"]
    run("poca", "train", "c.yaml", *settings, "out=a", "advantage.weights={ocr: 0, clip: 0}")
    run("poca", "train", *settings, "out=b", "rewards.clip=null")
    assert_identical(adapter("a"), adapter("b"))


def test_a_run_without_gain_ends_early_keeps_its_adapters_and_exports_no_best():
    flat = "evaluation.measures.flat._target_=helpers.constant", "evaluation.best_by=flat"
    settings = *flat, "steps=9", "eval_every=1", "evaluation.keep_adapters=true"
    for patience in (1, 1, 2):
        train(*settings, f"evaluation.patience={patience}")
        assert json.loads(Path("run/summary.json").read_text())["steps"] == patience
    assert "untrained" in run("poca", "export", "run", "--best", status=2).stderr
    assert not Path("run/export").exists()
    assert "it has steps 1, 2" in run("poca", "export", "run", "--step", 3, status=2).stderr
    run("poca", "export", "run", "--step", 1)
    assert_identical(adapter("run/export", "diffusers"), adapter("run/adapters", "step-000001"))


def test_sampling_loses_no_picture():
    for seed in (0, 1):
        run("poca", "sample", "“a”", "--seed", seed)
    assert (pixels("picture.png") != pixels("picture-1.png")).any()
    refusal = run("poca", "sample", "--prompts", "prompts.txt", "-o", ".", status=2)
    assert "holds pictures already" in refusal.stderr
    Path("empty").mkdir()
    run("poca", "sample", "--prompts", "prompts.txt", "-o", "empty")
    assert len(list(Path("empty").iterdir())) == 10


@pytest.mark.parametrize(
    "settings", [["lr=0.1"], ["seed=3"], ["evaluation.steps=4", "rollout.steps=8"]]
)
def test_sampling_refuses_a_setting_that_changes_no_picture(settings):
    said = run("poca", "sample", "“a”", *(f"--set={x}" for x in settings), status=2).stderr
    assert f"{settings[-1].split('=')[0]} changes no picture" in said


def test_replaced_weights_of_a_reward_are_noticed_and_its_log_is_not():
    reward = "_target_=helpers.weighed", "weights=w.npy", "log=log.txt"
    settings = [f"rewards.ocr.{setting}" for setting in reward]
    Path("log.txt").touch()
    np.save("w.npy", 1)
    train(*settings)
    train(*settings, "steps=2")
    np.save("w.npy", -1)
    assert "the files of rewards.ocr are not those" in train(*settings, "steps=2", status=2).stderr
    np.save("w.npy", 1)
    train(*settings, "steps=2")


def test_a_replaced_start_is_noticed_unless_the_runs_own_copy_is_meant():
    train("out=first")
    train("start_from=first")
    train("out=first", "steps=2")
    assert "the files of start_from are not" in train("start_from=first", status=2).stderr
    run("poca", "train", "run/config.yaml", "steps=2")


def test_evaluation_takes_its_count_and_shape_also_from_a_file_of_prompts():
    Path("held.csv").write_text("prompt,width,height\n“a”,128,64\n“b”,,\n“c”,,", "utf-8")

    def held_out(*settings):
        arguments = [*TINY, "eval_prompts=held.csv", *settings]
        config, drawing, _ = configure(arguments)
        data = PromptData(config, drawing.prepare)
        assert not any(prompt.size for prompt in data.prompts)
        return [prompt.size for prompt in data.held_out]

    assert held_out("evaluation.count=null") == [(128, 64), None, None]
    assert held_out("evaluation.shape=256x128") == [(128, 64), (256, 128)]
    recipe = load_config(PolicyConfig, ["qwen-2512"], "poca")
    assert recipe.generator["path"].endswith("2512") and recipe.evaluation.shape == "1024x1024"


def test_a_replaced_base_model_is_noticed():
    shutil.copytree(SHIPPED, "base")
    train("generator.path=base")
    name = "diffusion_pytorch_model.safetensors"
    shutil.copy(f"base/one_face/{name}", f"base/{name}")
    assert "base model's files are not" in train("generator.path=base", "steps=2", status=2).stderr
    assert "trained on other files" in run("poca", "sample", "run", "“a”").stderr


def test_running_out_of_memory_saves_and_names_what_helps(monkeypatch):
    backward_pass = GRPO.backward_pass

    def too_large(module, samples, *terms):
        if module.data.steps_done == 2 and module.micro_batch > 2:
            raise torch.OutOfMemoryError
        return backward_pass(module, samples, *terms)

    monkeypatch.setattr(GRPO, "backward_pass", too_large)
    said = train("steps=3", "micro_batch=4", status=2).stderr
    assert "saved at step 2" in said and "goes on with any of: micro_batch=2," in said
    train("steps=3", "micro_batch=2")


@pytest.mark.parametrize(("card", "fits"), [(70, 1), (100, 4), (130, 8), (999, 32)])
def test_the_micro_batch_is_found_without_running_out(card, fits, monkeypatch):
    """On a pretended card: 50 units are held, and a pass needs 3, and 4 for each picture."""
    tried = []
    pretended = {
        "memory_allocated": 50,
        "memory_reserved": 50,
        "mem_get_info": (card - 50, card),
        "reset_peak_memory_stats": None,
    }
    for name, value in pretended.items():
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: 53 + 4 * tried[-1])
    assert memory.largest_batch(tried.append, 100, 5, torch.device("cuda")) == fits
    assert 53 + 4 * max(tried) <= card


def test_under_slurm_no_other_jobs_checkpoint_is_resumed_and_a_signal_requeues(monkeypatch):
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    Path("scontrol").write_text('#!/bin/sh\necho "$@" > asked')
    Path("scontrol").chmod(0o755)
    job = {"NTASKS": "1", "JOB_ID": "77", "JOB_NAME": "poca", "PROCID": "0", "NNODES": "1"}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setattr(GRPO, "record", lambda *_: signal.raise_signal(signal.SIGUSR1))
    train("steps=5", status=128 + signal.SIGUSR1)
    assert read_checkpoint(Path("run/checkpoints/last.ckpt"))["PromptData"]["steps_done"] == 1
    assert Path("asked").read_text() == "requeue 77\n"
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert "trainer.devices=4" in train("steps=5", status=2).stderr


def test_a_diverging_run_warns_and_stops():
    said = train("lr=0.1", "steps=20", status=2).stderr
    assert "needs a lower lr" in said and "pictures are getting worse" in said


@pytest.mark.parametrize(
    ("clip", "diversity", "named"),
    [(0.88, 0.15, None), (0.8, 0.15, "eval/clip fell"), (0.9, 0.05, "diversity fell")],
)
def test_worse_pictures_are_named_beside_the_rising_reward(clip, diversity, named):
    rows = [
        {"eval/clip": 0.9, "held_out/clip_spread": 0.1, "held_out/diversity": 0.2},
        {"reward/ocr": 0.5},
        {"reward/ocr": 0.7, "eval/clip": clip, "held_out/diversity": diversity},
    ]
    said = watch.harm(rows, ["clip"], [Prompt("a", ("a",))] * 100)
    assert named in said and "reward/ocr rose from 0.500 to 0.700" in said if named else not said
