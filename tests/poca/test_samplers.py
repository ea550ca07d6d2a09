import math

import pytest
import torch
from diffusers import DDIMScheduler, FlowMatchEulerDiscreteScheduler

from poca.objectives import NFT, Clipped, Guard, Step
from poca.samplers import CPS, DDIM, DanceSDE, FlowSDE

SCHEDULE = torch.tensor([1, 0.8, 0.6, 0])


@pytest.fixture
def tensors():
    """Latents, velocity and noise."""
    return torch.randn(3, 2, 4, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("sampler", [CPS(), DDIM(), DanceSDE(), FlowSDE()], ids=repr)
def test_a_step_without_noise_is_diffusers_euler_step(sampler, tensors):
    latents, velocity, _ = tensors
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3)
    scheduler.set_timesteps(4)
    stock = scheduler.step(velocity, scheduler.timesteps[0], latents).prev_sample
    torch.testing.assert_close(sampler.step(latents, velocity, scheduler.sigmas, 0).latents, stock)


@pytest.mark.parametrize(
    ("sampler", "index", "diffusion"),
    [(DanceSDE(0.3), 1, 0.3), (FlowSDE(0.7), 1, 0.7 * 2), (FlowSDE(0.7), 0, 0.7 / 0.2**0.5)],
)
def test_sde_steps_follow_the_published_formula(sampler, index, diffusion, tensors):
    latents, velocity, noise = tensors
    sigma, change = SCHEDULE[index], -0.2
    drift = velocity + diffusion**2 * (latents + (1 - sigma) * velocity) / (2 * sigma)
    wanted = latents + change * drift + diffusion * math.sqrt(-change) * noise
    torch.testing.assert_close(
        sampler.step(latents, velocity, SCHEDULE, index, noise).latents, wanted
    )


@pytest.mark.parametrize("eta", [0.4, 1])
def test_ddim_is_diffusers_ddim(eta, tensors):
    latents, predicted, noise = tensors
    scheduler = DDIMScheduler(clip_sample=False)
    scheduler.set_timesteps(10)
    stock = scheduler.step(predicted, 500, latents, eta, variance_noise=noise).prev_sample
    kept = scheduler.alphas_cumprod[[500, 400]]
    scales = kept.sqrt() + (1 - kept).sqrt()
    schedule, flow = (1 - kept).sqrt() / scales, latents / scales[0]
    ours = DDIM(eta).step(flow, (predicted - flow) / (1 - schedule[0]), schedule, 0, noise)
    torch.testing.assert_close(ours.latents * scales[1], stock)


def test_cps_keeps_the_next_levels_noise():
    old_noise, new_noise = torch.randn(2, 1, 200_000, generator=torch.Generator().manual_seed(0))
    picture = torch.full_like(old_noise, 0.5)
    latents = 0.2 * picture + 0.8 * old_noise
    moved, *_, log_prob = CPS(eta=0.5).step(latents, old_noise - picture, SCHEDULE, 1, new_noise)
    assert (moved.mean().item(), moved.std().item()) == pytest.approx((0.4 * 0.5, 0.6), abs=0.005)
    entropy = math.log(0.6 * math.sin(math.pi / 4) * math.sqrt(2 * math.pi * math.e))
    assert log_prob.item() == pytest.approx(-entropy, abs=0.005)


def test_guard_keeps_only_the_part_of_the_log_ratio_that_is_linear_in_the_change(tensors):
    latents, velocity, noise = tensors
    sampler, advantage = FlowSDE(), torch.ones(2)
    old = sampler.step(latents, velocity, SCHEDULE, 1, noise)
    shift = sampler.step(latents, velocity + 0.5, SCHEDULE, 1, noise).mean - old.mean
    arguments = (
        Step(latents, velocity, old.latents),
        velocity + 0.5,
        advantage,
        sampler,
        SCHEDULE,
        1,
    )
    linear = (shift * noise).flatten(1).mean(1)
    torch.testing.assert_close(Guard(1).loss(*arguments)[0], -linear.exp() / 0.2)
    plain = linear / old.std - shift.square().flatten(1).mean(1) / (2 * old.std**2)
    torch.testing.assert_close(Clipped(1).loss(*arguments)[0], -plain.exp())


def test_nft_by_hand():
    # At level 0.8 the old prediction misses by 1 − 0.8·0 − 0.2 = 0.8. A change of ±0.5 makes that
    # 0.4 and 1.2, and each misfit is the error's size. An advantage of 2.5 weighs them 3 to 1.
    step = Step(*torch.tensor([[[1.0]], [[0]], [[0.2]]]))
    loss, _ = NFT().loss(step, torch.tensor([[0.5]]), torch.tensor([2.5]), CPS(), SCHEDULE, 1)
    assert loss.item() == pytest.approx(5 * (0.75 * 0.4 + 0.25 * 1.2))
