import math

import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from helpers import TINY, write_prompts

from common.config import load_config
from poca.config import PolicyConfig
from poca.data import PromptData
from poca.grpo import GRPO
from poca.objective import sample_weights
from poca.parts import Drawing, Judges
from poca.policy import Request
from poca.samplers import CPS


def make_module(*overrides):
    write_prompts()
    settings = [*TINY, "group_size=6", "rollout.noisy_steps=2", *overrides]
    config = load_config(PolicyConfig, settings, "poca")
    drawing = Drawing.from_config(config)
    data = PromptData(config, drawing.generator.prepare)
    module = GRPO(config, data, drawing.load_policy(), Judges.from_config(config))
    for parameter in adapter_parameters(module):  # a LoRA that is not the identity
        parameter.data += 0.02 * torch.randn_like(parameter)
    return module


def adapter_parameters(module):
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def pop_gradient(module):
    gradient = torch.cat([parameter.grad.flatten() for parameter in adapter_parameters(module)])
    module.zero_grad()
    return gradient


def test_the_ratio_is_one_before_the_first_update_at_any_batch_size():
    module = make_module()
    trajectories = module.roll_out(module.data.prompts[:2], step=0)
    assert len(trajectories) == 12
    for index in (0, 1):
        for batch in (trajectories, trajectories[5:6]):
            log_ratio, _ = module.policy.replay(batch, index, with_drift=False)
            assert (log_ratio.exp() - 1).abs().max() < 1e-5


@pytest.mark.parametrize("kl_weight", [0, 0.01])
@pytest.mark.parametrize("micro_batch", [1, 5])
def test_skipping_samples_gives_the_gradient_of_masking_them(micro_batch, kl_weight):
    module = make_module(f"micro_batch={micro_batch}", f"kl_weight={kl_weight}")
    trajectories = module.roll_out(module.data.prompts[:2], step=0)
    selected = torch.tensor([[1, 1, 0, 1, 0, 0], [0, 1, 0, 0, 0, 1]]).bool()
    advantages = torch.tensor([[1, -2, 0, 0, 0, 0], [0, 0.5, 0, 0, 0, -1]])

    lessons = module.lessons(trajectories, advantages, sample_weights(selected))
    assert len(lessons) == (5 if kl_weight else 4)
    module.backpropagate(lessons)
    skipped = pop_gradient(module)

    for index in (0, 1):  # the paper's objective, on every sample at once
        log_ratio, drift = module.policy.replay(trajectories, index, with_drift=True)
        losses = -log_ratio.exp().view(2, 6) * advantages + kl_weight * drift.view(2, 6)
        (((losses * selected).sum(1) / selected.sum(1)).mean() / 2).backward()
    masked = pop_gradient(module)
    assert (skipped - masked).norm() < 1e-3 * masked.norm()


def test_sharing_a_groups_first_steps_changes_no_picture():
    module = make_module()
    requests = [Request(p, 1, seed) for p in module.data.prompts[:2] for seed in range(2)]
    together = [trajectory.image for trajectory in module.policy.draw(requests, noisy=[1])]
    alone = [module.policy.draw([request], noisy=[1])[0].image for request in requests]
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
    assert not torch.allclose(together[0], together[1], atol=0.01)


def test_stock_diffusers_loads_the_adapter_at_its_strength(tmp_path):
    module = make_module("lora.alpha=7")
    module.policy.save_adapter(tmp_path)
    generator = Drawing.from_config(module.config).generator
    name = "pytorch_lora_weights.safetensors"
    generator.load().load_lora_adapter(tmp_path, weight_name=name, prefix=None)
    inputs = torch.randn(1, 3, 64, 128), torch.ones(1), generator.encode(module.data.prompts[:1])
    torch.testing.assert_close(generator.predict(*inputs), module.policy.generator.predict(*inputs))


def test_a_step_without_noise_is_diffusers_euler_step():
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3)
    scheduler.set_timesteps(4)
    latents, velocity = torch.randn(2, 2, 3, 4, 4)
    stock = scheduler.step(velocity, scheduler.timesteps[0], latents).prev_sample
    torch.testing.assert_close(CPS().step(latents, velocity, scheduler.sigmas, 0).latents, stock)


def test_a_noisy_step_keeps_the_next_levels_noise():
    generator = torch.Generator().manual_seed(0)
    old_noise, new_noise = torch.randn(2, 1, 200_000, generator=generator)
    picture, schedule = torch.full_like(old_noise, 0.5), torch.tensor([0.8, 0.6, 0])
    latents = 0.2 * picture + 0.8 * old_noise
    moved, log_prob = CPS(eta=0.5).step(latents, old_noise - picture, schedule, 0, new_noise)
    assert (moved.mean().item(), moved.std().item()) == pytest.approx((0.4 * 0.5, 0.6), abs=0.005)
    entropy = math.log(0.6 * math.sin(math.pi / 4) * math.sqrt(2 * math.pi * math.e))
    assert log_prob.item() == pytest.approx(-entropy, abs=0.005)
