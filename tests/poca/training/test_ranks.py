"""Two processes, under DDP and FSDP2, against one."""

from pathlib import Path

import pytest
import random_models
import torch
from helpers import TINY, adapter, run, start, untimed_metrics, write_prompts

from common.training.checkpoints import read_checkpoint


def adam_momentum(folder):
    """A running mean of the gradients."""
    state = read_checkpoint(Path(folder) / "checkpoints/last.ckpt")["optimizer_states"][0]["state"]
    return torch.cat([state[number]["exp_avg"].flatten() for number in sorted(state)])


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_ranks_give_the_gradient_of_one_and_resume(strategy, model_folder):
    write_prompts()
    # The ranks hold 4 and 5 samples. They select 3 and 1 in a step's first update, and 0 and 1 in
    # its second.
    settings = [*TINY, *random_models.settings("qwen", model_folder("qwen"))]
    settings += """prompts_per_step=3 group_size=3 updates_per_step=2 micro_batch=2 lr=0.0001
    advantage._target_=helpers.MostlyTheFirstRank evaluation.count=1 kl_weight=0.01 ema_decay=0.5
    gradient_checkpointing=true rollout.guidance=2""".split()
    for steps in ("steps=2", "steps=3"):
        ranks = ["trainer.devices=2", f"trainer.strategy={strategy}"]
        assert start("poca", "train", *settings, steps, "out=two", *ranks).wait(300) == 0
        run("poca", "train", *settings, steps, "out=one")
    one, two = adam_momentum("one"), adam_momentum("two")
    assert (one - two).norm() < 1e-3 * one.norm()
    torch.testing.assert_close(adapter("two"), adapter("one"), atol=5e-5, rtol=0)
    for alone, together in zip(untimed_metrics("one"), untimed_metrics("two"), strict=True):
        assert together == pytest.approx(alone, rel=0.01, abs=1e-5)


def test_a_group_may_be_larger_than_a_batch_and_span_four_ranks():
    write_prompts()
    settings = [*TINY, "steps=1", "prompts_per_step=1", "group_size=6", "micro_batch=4"]
    assert start("poca", "train", *settings, "out=four", "trainer.devices=4").wait(300) == 0
    run("poca", "train", *settings, "out=one")
    one, four = adam_momentum("one"), adam_momentum("four")
    assert (one - four).norm() < 1e-3 * one.norm()
