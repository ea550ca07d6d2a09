"""The GRPO loop. POCA, weighted-sum GRPO and IDSpect post-training are settings of it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from common.seeds import rng_for, seed_for
from common.text.prompts import Prompt
from common.training.curriculum import BINS
from common.training.ranks import gather, in_lockstep, map_my_share, my_share, sum_gradients
from poca.objectives import mean_square, sample_weights
from poca.policy.rollout import Request, Trajectory
from poca.rewards.scores import Scores
from poca.training.fronts import save_groups
from poca.training.metrics import group_metrics
from poca.training.module import PolicyModule


class Lesson(NamedTuple):
    """One sample's term in the loss."""

    trajectory: Trajectory
    advantage: float
    weight: float


class GRPO(PolicyModule):
    def training_step(self, step: int) -> None:
        self.learn(step, self.trainer.optimizers[0])

    def learn(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        prompts, bins = self.data.batch(step)
        with self.means.timing("rollout"):
            trajectories, scores = self.roll_out(prompts, step)
        with self.means.timing("rewards"):
            rewards = scores.collect(self.config.group_size)  # [prompts, group, rewards]
        advantages, selected = self.choose(rewards)  # [prompts, group]
        with self.means.timing("update"):
            for groups in torch.arange(len(prompts)).tensor_split(self.config.updates_per_step):
                weights = torch.zeros_like(advantages)
                weights[groups] = sample_weights(selected[groups])
                self.backpropagate(trajectories, advantages, weights)
                self.apply_gradients(optimizer)
        if self.config.ema_decay and step % self.config.ema_every == 0:
            self.policy.adapter.update_average(self.config.ema_decay)
        self.record(rewards, bins, step)

    def roll_out(self, prompts: Sequence[Prompt], step: int) -> tuple[list[Trajectory], Scores]:
        """This rank's share of the step's samples, group after group, and their scores to come."""
        config, rollout = self.config, self.config.rollout
        trained = rollout.draw_noisy_steps(rng_for(config.seed, "noisy steps", step))
        requests = []
        for group, prompt in enumerate(prompts):
            for member in range(config.group_size):
                start = seed_for(config.seed, "start", step, group, rollout.shared_noise or member)
                path = seed_for(config.seed, "path", step, group, member)
                requests.append(Request(prompt, start, path))
        draw = partial(self.policy.draw, trained=trained, renoise=self.judges.objective.renoises)
        trajectories, scores = [], Scores(self.judges.rewards, self.device.type != "cpu")
        for batch in map_my_share(draw, requests, config.micro_batch):
            trajectories += batch
            scores.add(torch.stack([t.image for t in batch]), [t.prompt for t in batch])
        return trajectories, scores

    def choose(self, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Advantages, and the mask P. A group with a non-finite reward teaches nothing."""
        advantage, finite = self.judges.advantage, rewards.isfinite().flatten(1).all(1)[:, None]
        rewards = torch.where(finite[..., None], rewards, 0)
        selected = advantage.selected(rewards) if hasattr(advantage, "selected") else True
        return advantage(rewards), finite.expand(rewards.shape[:2]) & selected

    def backpropagate(
        self, trajectories: Sequence[Trajectory], advantages: Tensor, weights: Tensor
    ) -> None:
        """Of this rank's samples that add to the loss. The others cost no pass."""
        terms = (my_share(values.flatten().tolist()) for values in (advantages, weights))
        needs_all = self.config.kl_weight or self.judges.objective.renoises
        lessons = [
            x for x in map(Lesson, trajectories, *terms) if x.weight and (x.advantage or needs_all)
        ]
        filler = Lesson(trajectories[0], advantage=0, weight=0)
        for batch, is_real in in_lockstep(lessons, self.config.micro_batch, filler):
            samples, *columns = zip(*batch, strict=True)
            advantage, weight = torch.tensor(columns, dtype=torch.float32, device=self.device)
            for index in samples[0].steps:
                loss, logged = self.loss(samples, index, advantage)
                # Not manual_backward, on which DDP would reduce every micro-batch.
                # `apply_gradients` adds up the ranks' gradients once.
                ((loss * weight).sum() / len(samples[0].steps)).backward()
                if is_real:
                    self.means.add({f"update/{name}": value for name, value in logged.items()})
        self.means.add({"update/samples": sum(gather([len(lessons)]))})

    def loss(
        self, samples: Sequence[Trajectory], index: int, advantage: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        policy, kl_weight = self.policy, self.config.kl_weight
        if kl_weight:
            with torch.no_grad(), policy.adapter.disabled():
                _, reference = policy.replay(samples, index)
        step, velocity = policy.replay(samples, index)
        transition = policy.sampler, policy.rollout.schedule, index
        loss, logged = self.judges.objective.loss(step, velocity, advantage, *transition)
        if kl_weight:
            logged["kl"] = mean_square(velocity - reference)
            loss = loss + kl_weight * logged["kl"]
        return loss, logged

    def apply_gradients(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = optimizer.param_groups[0]["params"]
        sum_gradients(parameters)
        norm = torch.nn.utils.clip_grad_norm_(parameters, self.config.max_grad_norm)
        if not norm.isfinite():
            self.warn("the gradient is not finite, so the update is skipped")
        elif norm > 0:  # else momentum and weight decay would move the weights without a reason
            optimizer.step()
        optimizer.zero_grad()
        self.means.add({"update/grad_norm": norm.nan_to_num(torch.nan, torch.nan)})
        self.means.add({"update/non_finite": ~norm.isfinite()})

    def record(self, rewards: Tensor, bins: list[int], step: int) -> None:
        names, finite = list(self.judges.rewards), rewards.isfinite().all(1)  # [prompts, rewards]
        if broken := [name for name, ok in zip(names, finite.all(0), strict=True) if not ok]:
            self.warn(f"{', '.join(broken)} gave a non-finite reward, so its group is left out")
        usable = finite.all(1)
        self.means.add({"groups/non_finite": ~usable})
        if usable.any():
            metrics = group_metrics(rewards[usable], names)
            self.means.add(metrics)
            if metrics["groups/flat"].all():
                self.warn("rewards are equal within every group, so there is nothing to learn")
        if self.config.evaluates_at(step + 1) and self.global_rank == 0:
            save_groups(Path(self.config.out), step + 1, names, rewards)
        if self.config.curriculum:
            origins = torch.tensor(bins)
            self.means.add({f"bins/{name}": origins == n for n, name in enumerate(BINS)})
            # A group teaches as much as its samples differ.
            spreads = rewards[..., names.index(self.config.difficulty_rewards[0])].std(1)
            self.signals = list(zip(bins, spreads.nan_to_num().tolist(), strict=True))
