"""Whatever breaks a run, the same command then gives the unbroken run's result."""

import multiprocessing
import random
import resource
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import TINY, adapter, assert_identical, run, start, untimed_metrics, write_prompts

import poca.commands.train
from common.io.files import locked_folder
from common.training.checkpoints import read_checkpoint

SETTINGS = [*TINY, "out=run", "steps=6", "rewards.clip._target_=helpers.fails_on_request"]
LAST = Path("run/checkpoints/last.ckpt")


@pytest.fixture(autouse=True)
def _prompts(_work_in_a_scratch_folder):
    write_prompts()


def train(*settings, status=0):
    return run("poca", "train", *SETTINGS, *settings, status=status)


def saved_step():
    return read_checkpoint(LAST)["PromptData"]["steps_done"]


def assert_as_if_unbroken(*settings):
    train(*settings, "out=unbroken")
    assert_identical(adapter("run"), adapter("unbroken"))
    assert untimed_metrics("run") == untimed_metrics("unbroken")


def test_twenty_kills_at_random_moments():
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["poca.commands.train", "poca.generators.signs.network", "peft"])
    settings = ["steps=45", "checkpoint_every=1", "group_size=2", "ema_decay=0.9"]
    for kill in range(20):
        process = context.Process(target=poca.commands.train.train, args=([*SETTINGS, *settings],))
        began = time.time()
        process.start()
        # Most kills come a moment after a row is logged, which is when files are being saved.
        log = Path("run/metrics.csv")
        while (
            kill % 4 and process.is_alive() and not (log.exists() and log.stat().st_mtime > began)
        ):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.join()
        assert process.exitcode in (0, -9)
    assert "damaged" not in train(*settings).stderr
    assert_as_if_unbroken(*settings)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["last.ckpt", "pytorch_lora_weights.safetensors"])
def test_a_full_disk_is_named_and_spoils_no_file(name):
    train("steps=3", "curriculum=null")
    size = next(Path("run").glob(f"*/{name}")).stat().st_size
    with files_limited_to(size - 1000):
        result = train("curriculum=null", status=2)
    assert f"{name}: File too large" in result.stderr
    assert saved_step() == 3 and not list(Path("run").rglob(".partial*"))
    train("curriculum=null")
    train("curriculum=null", "out=unbroken")
    assert_identical(adapter("run"), adapter("unbroken"))


@pytest.mark.parametrize("harm", ["cut", "flipped", "gone"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(harm):
    train("checkpoint_every=2")
    content = bytearray(LAST.read_bytes())
    weights = next(iter(read_checkpoint(LAST)["lora"].values())).numpy().tobytes()
    content[content.index(weights)] ^= 1
    LAST.unlink()
    if harm != "gone":
        LAST.write_bytes(content[: 5000 if harm == "cut" else None])
    assert ("going on from" in train("checkpoint_every=2").stderr) == (harm != "gone")
    assert saved_step() == 6
    assert_as_if_unbroken()


def test_a_run_with_no_whole_checkpoint_is_left_as_it_is():
    train()
    weights, rows = adapter("run"), untimed_metrics("run")
    LAST.write_bytes(LAST.read_bytes()[:5000])
    assert "last.ckpt is damaged" in train("steps=8", status=2).stderr
    assert_identical(adapter("run"), weights)
    assert untimed_metrics("run") == rows


def test_a_reward_that_raises_is_named_and_the_finished_steps_are_saved():
    Path("fail").touch()
    message = train("curriculum=null", status=2).stderr
    assert "the reward clip failed: ConnectionError('the judge is away') in " in message
    assert saved_step() == 2
    Path("fail").unlink()
    train("curriculum=null")
    assert_as_if_unbroken("curriculum=null")


@pytest.mark.parametrize("steps", [2, 3])
def test_a_measure_that_raises_loses_no_step_and_repeats_none(steps):
    measure = "evaluation.measures.mine._target_=helpers.fails_in_evaluation"
    settings = measure, f"steps={steps}", "eval_every=2", "curriculum=null"
    Path("fail").touch()
    assert "saved at step" in train(*settings, status=2).stderr
    Path("fail").unlink()
    train(*settings)
    train(*settings, "out=unbroken")
    assert_identical(adapter("run"), adapter("unbroken"))
    ours, theirs = untimed_metrics("run"), untimed_metrics("unbroken")
    assert ours[2]["eval/mine"] == theirs[2]["eval/mine"] and ours[3:] == theirs[3:]


def test_a_failing_or_dead_rank_ends_the_run_and_one_process_resumes_it():
    def train_on_two_ranks(fault):
        Path("fail").write_text(fault)
        settings = *SETTINGS, "curriculum=null", "trainer.devices=2"
        process = start("poca", "train", *settings, stderr=subprocess.PIPE)
        message = process.communicate(timeout=300)[1]  # the pipe closes when all ranks have gone
        assert process.returncode and saved_step() == 2
        return message

    assert "the reward clip failed" in train_on_two_ranks("raise")
    train_on_two_ranks("die")
    Path("fail").unlink()
    train("curriculum=null")
    assert saved_step() == 6


def test_a_second_run_on_a_folder_in_use_changes_nothing():
    train()
    config = Path("run/config.yaml").read_bytes()
    with locked_folder(Path("run"), "config.yaml"):
        assert "another run is writing to run" in train("steps=9", status=2).stderr
    assert Path("run/config.yaml").read_bytes() == config


def test_a_moved_run_resumes_where_it_now_is():
    train("steps=2")
    Path("run").rename("moved")
    run("poca", "train", "moved/config.yaml", "steps=3")
    assert len(untimed_metrics("moved")) == 4 and not Path("run").exists()
