"""`poca train`, as users run it."""

import json
import re
import signal
import time
from pathlib import Path

import pytest
import torch
from helpers import TINY, adapter, assert_identical, run, start, untimed_metrics, write_prompts
from PIL import Image

from common.runs.log import read_metrics
from common.training.checkpoints import read_checkpoint
from poca.policy.rollout import Policy
from poca.training.grpo import GRPO


@pytest.fixture(autouse=True)
def _prompts(_work_in_a_scratch_folder):
    write_prompts()


def train(*settings, status=0):
    return run("poca", "train", *TINY, "out=run", *settings, status=status)


def checkpoint(folder):
    return read_checkpoint(Path(folder) / "checkpoints" / "last.ckpt")


def is_untrained(folder):
    return not any(weight.any() for name, weight in adapter(folder).items() if "lora_B" in name)


def test_the_default_recipe_fills_a_run_folder():
    result = run("poca", "train", "out=run", "steps=3", "group_size=4", "evaluation.count=4")
    assert "sen_acc" in result.stdout
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["format"], summary["steps"]) == (1, 3)
    assert (
        list(summary["before"]) == list(summary["after"]) == ["sen_acc", "ned", "clip", "aesthetic"]
    )
    last = read_metrics(Path("run"))[-1]
    assert last["update/ratio_gap"] < 1e-5 and last["update/grad_norm"] > 0
    assert {"reward/ocr", "pareto/hypervolume", "bins/hard", "time/rollout"} <= set(last)
    assert Image.open("run/report.png").width > 1000
    assert list(Path("run/wandb").glob("offline-run-*/files/media/images/eval/*.png"))
    saved = checkpoint("run")
    assert not saved["state_dict"] and all("lora_" in name for name in saved["lora"])

    for name, arguments in [("base", []), ("tuned", ["run"]), ("again", ["run"])]:
        run("poca", "sample", *arguments, "a sign that says “欢迎光临”", "-o", f"{name}.png")
    base, tuned, again = (Path(f"{name}.png").read_bytes() for name in ("base", "tuned", "again"))
    assert base != tuned == again
    run("poca", "sample", "run", "“欢迎”", "--best")


def test_a_killed_run_ends_like_an_unbroken_one():
    settings = [*TINY, "steps=24", "checkpoint_every=4", "ema_decay=0.9", "out=killed"]

    def stop_after(step, how):
        process = start("poca", "train", *settings)
        while len(read_metrics(Path("killed"))) <= step:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(how)
        return process.wait(60), checkpoint("killed")["PromptData"]["steps_done"]

    status, saved = stop_after(5, signal.SIGTERM)
    assert status == 143 and saved == untimed_metrics("killed")[-1]["step"]
    status, saved = stop_after(saved + 6, signal.SIGKILL)
    assert status == -9 and saved < 24
    run("poca", "train", *settings)
    run("poca", "train", *settings, "out=unbroken")

    assert_identical(adapter("killed"), adapter("unbroken"))
    assert_identical(
        *(checkpoint(f)["optimizer_states"][0]["state"] for f in ("killed", "unbroken"))
    )
    assert untimed_metrics("killed") == untimed_metrics("unbroken")


@pytest.mark.parametrize("interrupted_at", [None, 2, 3])
def test_each_stage_draws_from_its_own_mixture_from_its_first_step(interrupted_at, monkeypatch):
    """Also after Ctrl-C at a stage's end or in its middle, and when steps is raised."""
    drawn, roll_out = [], GRPO.roll_out

    def watched(module, plan):
        prompts, step = plan.prompts, plan.step
        bins = [[module.data.prompts[item] for item in items] for items in module.data.mixture.bins]
        drawn.append({n for n, members in enumerate(bins) for p in prompts if p in members})
        if step + 1 == interrupted_at:
            signal.raise_signal(signal.SIGINT)
        return roll_out(module, plan)

    monkeypatch.setattr(GRPO, "roll_out", watched)
    stages = "curriculum.stages=[[1,0,0],[0,1,0],[0,0,1]]"
    if interrupted_at:
        train(stages, "steps=6", status=130)
    train(stages, "steps=6")
    train(stages, "steps=8", "micro_batch=3")
    assert drawn == [{0}, {0}, {1}, {1}, {2}, {2}, {2}, {2}]
    rescored = [row["step"] for row in read_metrics(Path("run")) if "difficulty/mean_score" in row]
    assert rescored == [1, 3, 5]


def test_a_run_is_never_overwritten_by_another():
    train()
    weights, metrics = adapter("run"), untimed_metrics("run")
    assert "lr was 0.001, is now 0.5" in train("lr=0.5", status=2).stderr
    assert "may only be raised" in train("steps=2", status=2).stderr
    results = [Path("run", name).read_bytes() for name in ("report.png", "summary.json")]
    train()  # it has finished, so this only reports
    assert [Path("run", name).read_bytes() for name in ("report.png", "summary.json")] == results
    write_prompts(count=25)
    assert "prompts_checksum was" in train("steps=4", status=2).stderr
    write_prompts()
    train()
    assert_identical(adapter("run"), weights)
    assert untimed_metrics("run") == metrics


@pytest.mark.parametrize(("value", "message"), [(".nan", "non-finite"), (".inf", "non-finite")])
def test_non_finite_rewards_cause_no_update(value, message):
    result = train("rewards.clip._target_=helpers.constant", f"rewards.clip.value={value}")
    assert f"clip gave a {message} reward" in result.stderr
    assert is_untrained("run")


def test_a_run_that_never_started_does_not_block_its_folder():
    assert "match no layer" in train("lora.targets=[nothing]", status=2).stderr
    train()
    assert not is_untrained("run")


def test_flat_groups_cause_no_update():
    result = train("rewards.ocr._target_=helpers.constant", "rewards.clip=null")
    assert "nothing to learn" in result.stderr and "nothing protects" in result.stderr
    assert is_untrained("run")


def test_a_non_finite_gradient_causes_no_update(monkeypatch):
    loss = GRPO.loss
    monkeypatch.setattr(GRPO, "loss", lambda *args: (loss(*args)[0] * torch.nan, {}))
    assert "gradient is not finite" in train().stderr
    assert is_untrained("run")


def test_a_second_update_sees_a_moved_ratio():
    train("updates_per_step=2", "kl_weight=0.001", "lr=0.01")
    last = read_metrics(Path("run"))[-1]
    assert last["update/ratio_gap"] > 1e-5 and last["update/kl"] > 0


@pytest.mark.parametrize(
    "variant",
    [
        "",
        "sampler._target_=poca.samplers.FlowSDE objective._target_=poca.objectives.Guard",
        "objective._target_=poca.objectives.NFT rollout.shared_noise=false",
        "sampler._target_=poca.samplers.DDIM trainer.precision=bf16 ema_decay=0.5",
    ],
)
def test_training_raises_a_simple_reward(variant):
    measure = "evaluation.measures.light._target_=helpers.brightness"
    settings = "steps=10 group_size=8 rewards.clip=null curriculum=null lr=0.003"
    train(measure, *settings.split(), *variant.split())
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["after"]["light"] > summary["before"]["light"] + 0.01


def test_the_moving_average_is_what_is_saved():
    train("ema_decay=0.75", "steps=1")
    first = adapter("run")
    train("ema_decay=0.75", "steps=2")
    wanted = {name: 0.75 * first[name] + 0.25 * w for name, w in checkpoint("run")["lora"].items()}
    torch.testing.assert_close(adapter("run"), wanted)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("setps=3", "unknown key 'setps'; did you mean 'steps'?"),
        ("generator.sise=256", "generator: unknown key 'sise'; did you mean 'size'?"),
        ("rewards.asthetic=null", "rewards.asthetic"),
        ("rewards.clip.colour=1", "rewards.clip"),
        ("steps=many", "steps"),
        ("generator.path=007", "path is text, but YAML read it as 7; put it in quotes"),
        ("curriculum=null difficulty_reward=clip", "difficulty_reward needs a curriculum"),
        ("eval_prompts=bad.txt evaluation.share=0.5", "needs eval_prompts=null"),
        ("rollout.adjacent=true", "needs rollout.noisy_steps"),
        ("evaluation.shape=130x64", "evaluation.shape: "),
        ("lr=nan", "lr must be above 0"),
        ("objective._target_=poca.objectives.NFT", "needs rollout.shared_noise=false"),
        ("trainer.devices=9", "set prompts_per_step=3 or more"),
        ("group_size=1", "group_size must be from 2"),
        ("generator.size=130", "multiple of 16"),
        ("generator.path=nowhere", "nowhere has no config.json"),
        ("generator._target_=pathlib.Path", "lacks prepare"),
        ("advantage.method=best", "advantage: method"),
        ("advantage.weights=[1,2]", 'advantage.weights="{ocr: 1, clip: 2}"'),
        ("advantage.weights={orc: 1}", "orc is none of ocr, clip"),
        ("advantage.weights={ocr: x}", "weights must be numbers by name"),
        ("shapes=[wide]", "wide is no shape"),
        ("shapes=[130x64]", "shapes: "),
        ("micro_batch=0", "micro_batch must be above 0"),
        ("start_from=nowhere", "nowhere is no LoRA file"),
        ("rollout.noisy_window=[2]", "the last step has no noise"),
        ("curriculum.stages=[[1,1,1]]", "add up to 1"),
        ("prompts=missing.txt", "missing.txt: No such file"),
        ("prompts=bad.txt", "bad.txt, row 3: the font Noto Sans CJK SC has no 😀 (U+1F600)"),
    ],
)
def test_bad_input_is_refused_by_name_before_any_model_loads(setting, message, monkeypatch):
    monkeypatch.delattr(Policy, "__init__")
    Path("bad.txt").write_text("“ok”\nno quotes\n“😀”\n", "utf-8")
    assert message in train(*re.split(r" (?=[\w.]+=)", setting), status=2).stderr
    assert not Path("run").exists()


def test_data_show_prints_the_prompts_as_understood():
    Path("p.csv").write_text("Prompt;Target\na door;出口\n", "utf-8")
    assert json.loads(run("poca", "data", "show", "p.csv").stdout) == {
        "prompt": "a door",
        "text": ["出口"],
    }
