"""The GRPO loop. POCA, weighted-sum GRPO and IDSpect post-training are settings of it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from common.console import warn
from common.curriculum import BINS, ecdf
from common.images import to_pil
from common.prompts import Prompt
from common.ranks import (
    gather,
    in_lockstep,
    map_my_share,
    map_shared,
    my_share,
    sum_gradients,
)
from common.run_folder import CHECKPOINT
from common.seeds import rng_for, seed_for
from common.sharding import shard_frozen
from common.training import StepModule
from poca.adapter import BEST_ADAPTER, LATEST_ADAPTER
from poca.config import PolicyConfig
from poca.data import PromptData
from poca.evaluation import evaluate, fixed_requests
from poca.fronts import save_groups
from poca.metrics import Means, group_metrics
from poca.objectives import mean_square, sample_weights
from poca.parts import Drawing, Judges
from poca.policy import Request, Trajectory
from poca.rewards import score
from poca.rewards.ocr import OcrReward
from poca.rewards.scores import Scores

SHOWN_PICTURES = 8
PROMPT_CACHE = "prompt_cache"


class Lesson(NamedTuple):
    """One sample's term in the loss."""

    trajectory: Trajectory
    advantage: float
    weight: float


class GRPO(StepModule):
    data: PromptData

    def __init__(self, config: PolicyConfig, data: PromptData, drawing: Drawing, judges: Judges):
        super().__init__(data)
        self.config, self.drawing = config, drawing
        self.judges = judges  # not a Module, so reward models are never saved, wrapped or trained
        # Sen.ACC and NED come from the engine that trains, if one does.
        engines = (reward for reward in judges.rewards.values() if isinstance(reward, OcrReward))
        self.ocr = next(engines, OcrReward())
        self.final_pictures: dict[str, list[Image.Image]] = {}
        self.means = Means()
        self.headline = [f"reward/{name}" for name in judges.rewards]
        self.best_score = -float("inf")
        self.automatic_optimization = False
        self.strict_loading = False  # the base model is not saved; `on_load_checkpoint` is strict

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
        self.record(rewards, bins)
        if self.config.evaluates_at(step + 1) and self.global_rank == 0:
            save_groups(Path(self.config.out), step + 1, list(self.judges.rewards), rewards)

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

    def record(self, rewards: Tensor, bins: list[int]) -> None:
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
        if self.config.curriculum:
            origins = torch.tensor(bins)
            self.means.add({f"bins/{name}": origins == n for n, name in enumerate(BINS)})
            # A group teaches as much as its samples differ.
            spreads = rewards[..., names.index(self.config.difficulty_rewards[0])].std(1)
            self.signals = list(zip(bins, spreads.nan_to_num().tolist(), strict=True))

    def warn(self, message: str) -> None:
        if self.global_rank == 0:
            warn(f"step {self.data.steps_done + 1}: {message}")

    def training_metrics(self) -> dict[str, Any]:
        return self.means.pop()

    def score_items(self, items: Sequence[int], samples: int) -> list[float]:
        """For the curriculum: each prompt's mean reward, or its mean rank among several."""
        rewards = {name: self.judges.rewards[name] for name in self.config.difficulty_rewards}
        key = self.config.seed, "difficulty", self.data.steps_done
        requests = [
            Request(self.data.prompts[item], seed_for(*key, item, sample))
            for item in items
            for sample in range(samples)
        ]

        def judge(batch: Sequence[Request]) -> list[list[float]]:
            images = self.policy.pictures(batch, self.policy.rollout)
            prompts = [request.prompt for request in batch]
            return score(rewards, images, prompts).tolist()

        scores = torch.tensor(map_shared(judge, requests, self.config.micro_batch))
        means = scores.view(-1, samples, len(rewards)).mean(1)
        return (means if len(rewards) == 1 else ecdf(means.nan_to_num())).mean(1).tolist()

    def evaluate(self) -> dict[str, float]:
        config, held_out = self.config, self.data.held_out
        with self.policy.adapter.averaged():
            measures = evaluate(
                self.policy, held_out, self.ocr, self.judges.measures, config.micro_batch
            )
            captions = [prompt.prompt for prompt in held_out[:SHOWN_PICTURES]]
            self.run_log.pictures("eval/pictures", self.held_out_pictures(), captions)
        if measures[config.evaluation.best_by] > self.best_score:
            self.best_score = measures[config.evaluation.best_by]
            self.save_adapter(BEST_ADAPTER)
        return measures

    def held_out_pictures(self) -> list[Image.Image]:
        def draw(batch: Sequence[Request]) -> list[Image.Image]:
            return list(map(to_pil, self.policy.pictures(batch, self.policy.evaluation)))

        requests = fixed_requests(self.data.held_out[:SHOWN_PICTURES])
        return map_shared(draw, requests, self.config.micro_batch)

    def on_train_end(self) -> None:
        if self.data.steps_done == self.config.steps:
            with self.policy.adapter.disabled():
                self.final_pictures["held out, before"] = self.held_out_pictures()
            with self.policy.adapter.averaged():
                self.final_pictures["held out, after"] = self.held_out_pictures()

    def save_adapter(self, name: str) -> None:
        if self.trainer.is_global_zero:
            self.policy.adapter.save(Path(self.config.out) / name)

    def configure_model(self) -> None:
        self.load_models(self.trainer.strategy.root_device)
        if self.device_mesh:
            shard_frozen(self.policy.network, self.device_mesh["data_parallel"])

    def load_models(self, device: torch.device) -> None:
        """Rewards first: their missing weights should be named before the long wait."""
        prompts = self.data.prompts + self.data.held_out
        for judge in [*self.judges.rewards.values(), *self.judges.measures.values()]:
            if hasattr(judge, "load"):
                judge.load(prompts, device)
        self.policy = self.drawing.load_policy(
            prompts, Path(self.config.out) / PROMPT_CACHE, device
        )

    def train(self, mode: bool = True) -> "GRPO":
        return super().train(False)  # dropout would make rollout and update disagree

    def configure_optimizers(self) -> torch.optim.Optimizer:
        adapter = [parameter for parameter in self.parameters() if parameter.requires_grad]
        lr, decay = self.config.lr, self.config.weight_decay
        return torch.optim.AdamW(adapter, lr, weight_decay=decay, fused=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        adapter = self.policy.adapter
        checkpoint.update(
            state_dict={}, lora=adapter.state(), ema=adapter.average, best=self.best_score
        )
        self.save_adapter(LATEST_ADAPTER)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.policy.adapter.load_state(checkpoint["lora"], Path(self.config.out) / CHECKPOINT)
        self.policy.adapter.average, self.best_score = checkpoint["ema"], checkpoint["best"]
