"""The tuned path, on a GPU if there is one. On a CPU, INDUCTOR=1 generates real kernels too."""

import os
from functools import partial
from pathlib import Path

import pytest
import random_models
import torch
from helpers import TINY
from torch._dynamo.utils import counters

from common.config.loading import load_config
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.parts import Drawing
from poca.policy import rollout
from poca.policy.rollout import Request

PROMPTS = [
    Prompt(f"a {'big ' * n}sign", width=side, height=32) for n, side in enumerate([32, 48, 64])
]


@pytest.fixture
def load(model_folder, device):
    def load(*settings):
        qwen = random_models.settings("qwen", model_folder("qwen"))
        config = load_config(PolicyConfig, [*TINY, *qwen, *settings], "poca")
        return Drawing.from_config(config).load_policy(PROMPTS, Path("cache"), device)

    return load


@torch.no_grad()
def nudge(policy, size):
    for number, (name, weight) in enumerate(policy.adapter.weights.items()):
        if "lora_B" in name:
            seeded = torch.Generator().manual_seed(number)
            weight.copy_(size * torch.randn(weight.shape, generator=seeded))


def requests(prompt, count):
    return [Request(prompt, seed) for seed in range(count)]


def latents(policy, prompt=PROMPTS[2], count=256):
    """After one step that does not train."""
    return torch.stack([fork.latents for _, fork in policy.forks(requests(prompt, count), 1)])


def gradient(policy, prompt, count):
    wanted = requests(prompt, count)
    drawn, _ = policy.draw(wanted, [fork for _, fork in policy.forks(wanted, 1)], [1])
    loss = policy.replay(drawn, 1)[1].square().mean()
    parts = torch.autograd.grad(loss, list(policy.adapter.weights.values()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def surviving_share(policy, exact, size):
    """Of a small change of the adapter: the slope of its effect against its effect in fp32."""
    effects = []
    for each in (policy, exact):
        nudge(each, 0)
        before = latents(each)
        nudge(each, size)
        effects.append((latents(each) - before).flatten())
    return float(effects[0] @ effects[1] / effects[1].square().sum())


def test_a_change_below_the_weights_precision_survives_in_bf16(load):
    # Merged into the weights, a third of it does; added to each layer's rounded output, half.
    assert surviving_share(load("trainer.precision=bf16"), load(), 1e-3) == pytest.approx(
        1, abs=0.2
    )


def test_compiled_fp8_agrees_with_eager_and_new_shapes_compile_nothing(load, device, monkeypatch):
    if device.type == "cpu":
        monkeypatch.setattr(rollout, "has_fp8", lambda _: True)
        if not os.getenv("INDUCTOR"):
            monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    settings = "trainer.precision=bf16", "rollout.fp8=true", "gradient_checkpointing=true"
    tuned, eager, graphs = load(*settings), load(*settings), []
    tuned.tune(compiles=True)
    for policy in (tuned, eager):
        nudge(policy, 0.05)
    for prompt, count in zip(PROMPTS, [2, 5, 3], strict=True):
        ours, plain = (gradient(policy, prompt, count) for policy in (tuned, eager))
        assert (ours - plain).norm() < 0.1 * plain.norm()
        with tuned.adapter.as_at_the_start():
            latents(tuned, prompt, count)
        graphs.append(counters["stats"]["unique_graphs"])
    assert graphs[0] == graphs[-1] <= 5 and not counters["graph_break"]
    if rollout.has_fp8(device):
        error = (latents(tuned) - latents(eager)).norm() / latents(eager).norm()
        assert 0.002 < error < 0.03
        assert surviving_share(tuned, load(), 4e-3) == pytest.approx(1, abs=0.25)


def test_without_a_compiler_it_runs_eagerly_and_says_so(load, monkeypatch, capsys):
    def no_compiler(*_):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=no_compiler))
    policy = load("rollout.fp8=true")
    policy.tune(compiles=True)
    said = capsys.readouterr().err
    assert "eagerly: No working C++ compiler" in said and "without fp8" in said
    assert torch.equal(latents(policy, count=2), latents(load(), count=2))


def test_a_small_change_survives_being_merged_into_bf16(load):
    policy = load("trainer.precision=bf16")
    nudge(policy, 0.0003)
    layers = policy.adapter.layers.by_name.values()

    def weights():
        return torch.cat([layer.base_layer.weight.float().flatten() for layer in layers])

    before = weights()
    wanted = torch.cat([layer.get_delta_weight("default").flatten() for layer in layers]).detach()
    policy.adapter.layers.merge()
    nearest, ours = (before + wanted).bfloat16().float(), weights()
    shares = [(merged - before) @ wanted / wanted.square().sum() for merged in (nearest, ours)]
    assert shares[0] < 0.5 and shares[1] == pytest.approx(1, abs=0.1)
