import copy
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import random_models
import torch
from helpers import TINY, assert_identical, brightness, contrast, write_prompts

from common.config.loading import load_config
from poca.config import PolicyConfig, RolloutConfig
from poca.objectives import sample_weights
from poca.parts import Drawing, Judges
from poca.rewards.scores import Scores
from poca.training.data import PromptData
from poca.training.grpo import GRPO


def make_module(*overrides):
    write_prompts()
    settings = [*TINY, "group_size=6", "rollout.noisy_steps=2", *overrides]
    config = load_config(PolicyConfig, settings, "poca")
    drawing = Drawing.from_config(config)
    data = PromptData(config, drawing.prepare)
    module = GRPO(config, data, drawing, Judges.from_config(config))
    module.load_models(torch.device("cpu"))
    for parameter in adapter_parameters(module):  # a LoRA that is not the identity
        parameter.data += 0.02 * torch.randn_like(parameter)
    return module


def roll_out(module, groups=2):
    """The trajectories in order, and a function that backpropagates advantages and weights."""
    plan = module.plan(module.data.prompts[:groups], step=0)
    drawn, _ = module.roll_out(plan)
    return list(drawn.values()), partial(module.backpropagate, plan, plan.updates[0], drawn)


def adapter_parameters(module):
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def pop_gradient(module):
    gradient = torch.cat(
        [p.grad.flatten() for p in adapter_parameters(module) if p.grad is not None]
    )
    module.zero_grad()
    return gradient


def test_the_ratio_is_one_before_the_first_update_at_any_batch_size():
    module = make_module()
    trajectories, _ = roll_out(module)
    assert len(trajectories) == 12
    for index in (0, 1):
        for batch in (trajectories, trajectories[5:6]):
            _, logged = module.loss(batch, index, torch.ones(len(batch)))
            assert (logged["ratio"] - 1).abs().max() < 1e-5


@pytest.mark.parametrize("kl_weight", [0, 0.01])
@pytest.mark.parametrize("micro_batch", [1, 5])
def test_skipping_samples_gives_the_gradient_of_masking_them(micro_batch, kl_weight):
    module = make_module(f"micro_batch={micro_batch}", f"kl_weight={kl_weight}")
    trajectories, backpropagate = roll_out(module)
    selected = torch.tensor([[1, 1, 0, 1, 0, 0], [0, 1, 0, 0, 0, 1]]).bool()
    advantages = torch.tensor([[1, -2, 0, 0, 0, 0], [0, 0.5, 0, 0, 0, -1]])

    backpropagate(advantages, sample_weights(selected))
    assert module.training_metrics()["update/samples"] == (5 if kl_weight else 4)
    skipped = pop_gradient(module)

    for index in (0, 1):  # the paper's objective, on every sample at once
        _, logged = module.loss(trajectories, index, torch.zeros(12))
        losses = -logged["ratio"] * advantages.flatten() + kl_weight * logged.get("kl", 0)
        losses = losses.view(2, 6)
        (((losses * selected).sum(1) / selected.sum(1)).mean() / 2).backward()
    masked = pop_gradient(module)
    assert (skipped - masked).norm() < 1e-3 * masked.norm()


def test_all_groups_first_steps_share_one_batch_and_change_no_picture():
    module = make_module("micro_batch=3", "rollout.noisy_steps=1", "rollout.noisy_window=[1]")
    policy, rows = module.policy, []
    policy.network.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    trajectories, _ = roll_out(module, groups=3)
    assert rows == [3, 3] + [3] * 6  # two steps for the three groups, then the last for each sample
    for together in trajectories[::5]:
        ((_, fork),) = policy.forks([together.request], 1)
        (alone,), _ = policy.draw([together.request], [fork], [1])
        torch.testing.assert_close(together.steps, alone.steps, atol=1e-4, rtol=0)
    assert not torch.allclose(*(t.steps[1].outcome for t in trajectories[:2]), atol=0.01)


def test_stock_diffusers_loads_the_adapter_at_its_strength(tmp_path):
    module = make_module("lora.alpha=7")
    module.policy.adapter.save(tmp_path)
    generator = Drawing.from_config(module.config).generator
    name = "pytorch_lora_weights.safetensors"
    generator.load(module.policy.loading).load_lora_adapter(tmp_path, weight_name=name, prefix=None)
    inputs = torch.randn(1, 3, 64, 128), torch.ones(1), generator.encode(module.data.prompts[:1]), 1
    torch.testing.assert_close(generator.predict(*inputs), module.policy.generator.predict(*inputs))


def test_checkpointed_single_samples_give_the_full_batchs_gradient(model_folder):
    gradients = []
    for settings in (["micro_batch=12"], ["micro_batch=1", "gradient_checkpointing=true"]):
        qwen = random_models.settings("qwen", model_folder("qwen"))
        module = make_module(*qwen, "rollout.guidance=3", *settings)
        _, backpropagate = roll_out(module)
        backpropagate(torch.arange(12.0).view(2, 6) / 4, torch.ones(2, 6))
        gradients.append(pop_gradient(module))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()


def test_windows_of_noisy_steps():
    rng = np.random.default_rng(0)
    adjacent = RolloutConfig(steps=6, noisy_window=None, noisy_steps=3, adjacent=True)
    drawn = {tuple(adjacent.draw_noisy_steps(rng)) for _ in range(30)}
    assert drawn == {(0, 1, 2), (1, 2, 3), (2, 3, 4)}
    every = RolloutConfig(steps=6, noisy_window=None, noisy_steps=None)
    assert sorted(every.draw_noisy_steps(rng)) == [0, 1, 2, 3, 4]


def test_one_pass_at_the_branch_gives_the_gradient_of_a_pass_each():
    module, rows = make_module("kl_weight=0.01"), []
    trajectories, backpropagate = roll_out(module)
    module.policy.network.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    terms = torch.randn(2, 6), torch.ones(2, 6)
    backpropagate(*terms)
    shared = pop_gradient(module)
    for trajectory in trajectories:
        trajectory.branch = None
    backpropagate(*terms)
    assert rows == [2, 2, 12, 12] + [12] * 4  # a reference pass and a trained pass, at two steps
    assert (shared - pop_gradient(module)).norm() < 1e-3 * shared.norm()


@pytest.mark.parametrize("name", ["signs", "qwen", "sd15"])
def test_our_layers_predict_as_pefts_own_and_leave_the_base_alone(name, model_folder):
    other = [] if name == "signs" else random_models.settings(name, model_folder(name))
    module = make_module("lora.alpha=7", *other)
    adapter, network = module.policy.adapter, module.policy.network
    before, (trajectories, _) = copy.deepcopy(network.state_dict()), roll_out(module, groups=1)

    @torch.no_grad()
    def velocity(context=None):
        with context or nullcontext():
            return module.policy.replay(trajectories, 1)[1]

    copies = {}
    ours = [velocity(), *(velocity(adapter.layers.merged(copies)) for _ in range(2))]
    base = velocity(adapter.as_at_the_start())
    assert copies and not torch.allclose(base, velocity(), atol=1e-3)
    assert_identical(network.state_dict(), before)
    for layer in adapter.layers.by_name.values():
        layer.__class__ = type(layer).__base__
    torch.testing.assert_close(ours, [velocity()] * 3, atol=1e-4, rtol=0)
    network.disable_adapters()
    torch.testing.assert_close(base, velocity(), atol=1e-4, rtol=0)


def test_scoring_in_the_background_gives_the_same_rewards(device):
    images, rewards = torch.rand(3, 4, 3, 8, 8, device=device), {"a": brightness, "b": contrast}
    results = []
    for in_background in (False, True):
        scores = Scores(rewards, in_background)
        for number, batch in enumerate(images):
            scores.add(range(4 * number, 4 * number + 4), batch, [None] * 4)
        results.append({key: verdict.rewards for key, verdict in scores.collect()})
    assert results[0] == results[1]
    assert [results[1][n][0] for n in range(12)] == pytest.approx(
        images.mean((2, 3, 4)).flatten().tolist()
    )


def test_a_branchs_gradient_does_not_depend_on_the_timing_of_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    module = make_module("group_size=16", "rollout.noisy_steps=1")
    _, backpropagate = roll_out(module, groups=1)
    terms, gradients = (torch.randn(1, 16), torch.ones(1, 16)), set()
    for _ in range(10):
        backpropagate(*terms)
        gradients.add(pop_gradient(module).numpy().tobytes())
    assert len(gradients) == 1
