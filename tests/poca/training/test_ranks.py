"""Two processes, under DDP and FSDP2, against one."""

import base64
import io
import json
import socket
from functools import partial
from pathlib import Path

import peft
import pytest
import random_models
import torch
from fake_endpoint import brightness, serving
from helpers import TINY, adapter, run, start, untimed_metrics, write_prompts
from PIL import Image
from stock import stock_picture, stock_pipeline
from torchvision.transforms.functional import to_tensor

from common.text.prompts import Prompt
from common.training.checkpoints import read_checkpoint
from poca.training.evaluation import fixed_requests


def adam_momentum(folder):
    """A running mean of the gradients."""
    state = read_checkpoint(Path(folder) / "checkpoints/last.ckpt")["optimizer_states"][0]["state"]
    return torch.cat([state[number]["exp_avg"].flatten() for number in sorted(state)])


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_ranks_give_the_gradient_of_one_and_resume(strategy, model_folder):
    write_prompts()
    # The ranks select unequal numbers of samples, and in the second update one selects none.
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


def test_three_shapes_a_stock_lora_and_a_remote_reward_on_one_rank_and_two(model_folder):
    """The two ranks are started as `srun --ntasks=2` would, and go through a study's two arms."""
    write_prompts()
    folder, pipeline = model_folder("qwen"), stock_pipeline(model_folder("qwen"))
    config = peft.LoraConfig(r=3, lora_alpha=1, target_modules=["to_q", "proj_out"])
    config.init_lora_weights = False
    pipeline.transformer.add_adapter(config)
    layers = peft.get_peft_model_state_dict(pipeline.transformer)
    pipeline.save_lora_weights("theirs", layers, transformer_lora_adapter_metadata=config.to_dict())
    settings = [*TINY, *random_models.settings("qwen", folder), "start_from=theirs"]
    settings += """shapes=[32x32,48x32,32x64] prompts_per_step=8 updates_per_step=2 micro_batch=1
    steps=1 lr=0.0001 curriculum=null rewards.ocr._target_=poca.rewards.remote.ServerReward
    advantage._target_=helpers.OnlyTheFirstGroup""".split()
    with serving(brightness) as (url, requests), socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        free.close()
        arms = {"a": [], "b": ["advantage._target_=poca.pareto.GroupAdvantage"]}
        study = {"settings": [*settings, f"rewards.ocr.url={url}", "trainer.devices=2"]}
        Path("s.yaml").write_text(json.dumps(study | {"out": "two", "seeds": [0], "arms": arms}))
        job |= {"SLURM_NTASKS": "2", "SLURM_NNODES": "1", "SLURM_NODEID": "0"}
        tasks = [job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
        ranks = [start("poca", "ablate", "s.yaml", variables=task) for task in tasks]
        assert [rank.wait(300) for rank in ranks] == [0, 0]
        for arm, own in arms.items():
            run("poca", "train", *settings, *own, f"rewards.ocr.url={url}", f"out={arm}")
            one, two = adam_momentum(arm), adam_momentum(f"two/{arm}/seed-0")
            assert (one - two).norm() < 1e-3 * one.norm()
    pictures = (base64.b64decode(image) for request in requests for image in request["image"])
    assert len({Image.open(io.BytesIO(picture)).size for picture in pictures}) == 3

    with serving(brightness, faults=[500]) as (moved, _):
        address = f"rewards.ocr.url={moved}", "rewards.ocr.retries=0"
        run("poca", "train", "b/config.yaml", "steps=2", *address)
    assert untimed_metrics("b")[-1]["groups/non_finite"] == pytest.approx(1 / 8)

    # The export alone, on the base model, draws close to the LoRA that the run started from.
    prompt = Prompt("“a”", width=32, height=32)
    drawn = partial(stock_picture, "qwen", pipeline, fixed_requests([prompt])[0], (4, 64), 1)
    began = drawn()
    pipeline.unload_lora_weights()
    base = drawn()
    run("poca", "export", "b")
    run("poca", "sample", "b", prompt.prompt, "--size", "32x32")
    pipeline.load_lora_weights("b/export/diffusers")
    torch.testing.assert_close(drawn(), to_tensor(Image.open("picture.png")), atol=0.003, rtol=0)
    assert (drawn() - began).norm() < 0.2 * (base - began).norm()


def test_a_group_may_be_larger_than_a_batch_and_span_four_ranks():
    write_prompts()
    settings = [*TINY, "steps=1", "prompts_per_step=1", "group_size=6", "micro_batch=4"]
    assert start("poca", "train", *settings, "out=four", "trainer.devices=4").wait(300) == 0
    run("poca", "train", *settings, "out=one")
    one, four = adam_momentum("one"), adam_momentum("four")
    assert (one - four).norm() < 1e-3 * one.norm()
