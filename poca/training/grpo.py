"""The GRPO loop. POCA, weighted-sum GRPO and IDSpect post-training are settings of it."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from common.errors import StepFailed
from common.text.prompts import Prompt
from common.training.curriculum import BINS
from common.training.ranks import failing_together, gather, my_turns, rank_count, sum_gradients
from poca.objectives import mean_square, sample_weights
from poca.policy.rollout import Fork, Request, Trajectory
from poca.rewards import judged_by
from poca.rewards.scores import Scores, Verdict
from poca.training import gallery
from poca.training.fronts import save_groups
from poca.training.memory import largest_batch
from poca.training.metrics import diversity, group_metrics
from poca.training.module import PolicyModule
from poca.training.places import (
    advantage_maps,
    as_placed,
    change_outside_text,
    judges_loss,
    local_advantage,
    mapped_loss,
)
from poca.training.plan import Hands, Plan, Sample, levelled

DRIFT_GROUPS = 2  # one sample of each is compared with the starting model
MAX_LOST_STEPS = 5  # in a row, without one usable group
Trajectories = dict[Sample, Trajectory]  # those that this rank holds


class GRPO(PolicyModule):
    lost_steps = 0

    def training_step(self, step: int) -> None:
        if step >= self.steps_learned:  # else only its evaluation failed, and is what is left
            self.learn(step, self.trainer.optimizers[0])
            self.steps_learned = step + 1

    def learn(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        prompts, bins = self.data.batch(step)
        plan = self.plan(prompts, step)
        with failing_together():
            with self.means.timing("rollout"):
                trajectories, scores = self.roll_out(plan)
                self.measure_drift(plan, trajectories)
            with self.means.timing("rewards"):
                mine = scores.collect()
        verdicts = dict(gather(mine))
        rows = [verdicts[sample].rewards for sample in plan.requests]
        rewards = torch.tensor(rows).unflatten(0, (len(prompts), -1))  # [prompts, group, rewards]
        advantages, selected = self.choose(rewards)  # [prompts, group]
        with self.means.timing("update"):
            with failing_together():
                self.place(trajectories, verdicts, rewards)
            for groups, hands in zip(plan.groups, plan.updates, strict=True):
                weights = torch.zeros_like(advantages)
                weights[groups] = sample_weights(selected[groups])
                self.backpropagate(plan, hands, trajectories, advantages, weights)
                self.apply_gradients(optimizer)
        if self.config.ema_decay and step % self.config.ema_every == 0:
            self.policy.adapter.update_average(self.config.ema_decay)
        self.record(plan, rewards, verdicts, bins)
        if self.global_rank == 0 and self.config.shows_rollouts_at(step + 1):
            judges = self.judges.rewards, self.ocr
            gallery.add_step(self.folder, plan, verdicts, advantages, *judges, self.run_log)

    def plan(self, prompts: Sequence[Prompt], step: int) -> Plan:
        return Plan.make(self.config, prompts, step, rank_count(), self.micro_batch)

    def roll_out(self, plan: Plan) -> tuple[Trajectories, Scores]:
        """This rank's samples, and their scores to come."""
        policy, starts, hands = self.policy, plan.starts(), plan.rollouts()
        forks: dict[Request, Fork] = {}
        for batch, _ in my_turns(starts, filler=starts[self.global_rank][0]):
            forks |= dict(policy.forks(batch, plan.trained[0]))
        trajectories: Trajectories = {}
        scores = Scores(self.judges.rewards, self.device.type != "cpu")
        shows = self.config.shows_rollouts_at(plan.step + 1)
        is_shown = partial(gallery.is_shown, plan) if shows else lambda _: False
        for samples, is_real in my_turns(hands, filler=hands[self.global_rank][0][:1]):
            requests = [plan.requests[sample] for sample in samples]
            own = [forks[request.start] for request in requests]
            drawn, images = policy.draw(requests, own, plan.trained, self.judges.objective.renoises)
            if is_real:
                trajectories |= dict(zip(samples, drawn, strict=True))
                scores.add(samples, images, [request.prompt for request in requests], is_shown)
        return trajectories, scores

    @torch.no_grad()
    def measure_drift(self, plan: Plan, trajectories: Trajectories) -> None:
        hands = plan.chosen(plan.rollouts(), lambda s: s.group < DRIFT_GROUPS and not s.member)
        with self.policy.adapter.as_at_the_start():
            for samples, is_real in my_turns(hands, filler=list(trajectories)[:1]):
                now, then = self.policy.replay([trajectories[s] for s in samples], plan.trained[0])
                if is_real:
                    drift = (mean_square(now.velocity - then) / mean_square(then)).sqrt()
                    self.means.add({"groups/drift": drift})

    def choose(self, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Advantages, and the mask P. A group with a non-finite reward teaches nothing."""
        advantage, finite = self.judges.advantage, rewards.isfinite().flatten(1).all(1)[:, None]
        self.lost_steps = 0 if finite.any() else self.lost_steps + 1
        if self.lost_steps == MAX_LOST_STEPS:
            raise StepFailed(
                f"{MAX_LOST_STEPS} steps in a row had no group with finite rewards: either a "
                "reward is failing, or the model has diverged and needs a lower lr"
            )
        rewards = torch.where(finite[..., None], rewards, 0)
        selected = advantage.selected(rewards) if hasattr(advantage, "selected") else True
        return advantage(rewards), finite.expand(rewards.shape[:2]) & selected

    def place(
        self, trajectories: Trajectories, verdicts: Mapping[Sample, Verdict], rewards: Tensor
    ) -> None:
        """Tell each trajectory where in its picture the rewards were earned."""
        config, advantage = self.config, cast(Any, self.judges.advantage)
        leverage = advantage.leverage(rewards.nan_to_num()) if config.credit_by_place else None
        names = list(self.judges.rewards)
        for (group, member), trajectory in trajectories.items():
            if rewards[group].isfinite().all():
                rows = [verdicts[Sample(group, m)].rewards for m in range(config.group_size)]
                if leverage is not None:
                    own = leverage[group, member]
                    trajectory.local_advantage = local_advantage(
                        rows, member, own, trajectory.cells
                    )
                if config.gradient and trajectory.request.prompt.text:
                    trajectory.placed = as_placed(rows[member][names.index(config.gradient.reward)])

    def backpropagate(
        self,
        plan: Plan,
        hands: Hands,
        trajectories: Trajectories,
        advantages: Tensor,
        weights: Tensor,
    ) -> None:
        """Of the samples that add to the loss. The others cost no pass."""
        config = self.config
        needs_all = bool(
            config.kl_weight or config.credit_by_place or self.judges.objective.renoises
        )
        teaches = (
            ((weights != 0) & ((advantages != 0) | needs_all)) | bool(config.gradient)
        ).numpy()
        count = sum(len(batch) for hand in hands for batch in hand)
        hands = self.level(plan.chosen(hands, teaches.__getitem__), trajectories)
        self.means.add({"update/samples": sum(len(batch) for hand in hands for batch in hand)})
        with failing_together():
            for samples, is_real in my_turns(hands, filler=list(trajectories)[:1]):
                places = tuple(zip(*samples, strict=True))
                terms = advantages[places].float(), weights[places].float() * is_real
                own = [trajectories[sample] for sample in samples]
                logged = self.backward_pass(own, *terms, is_real / count)
                for values in logged if is_real else []:
                    self.means.add({f"update/{name}": value for name, value in values.items()})

    def level(self, hands: Hands, trajectories: Trajectories) -> Hands:
        """Selection leaves some ranks more to do, so they hand their surplus over."""
        even = levelled(hands)
        if even != hands:
            kept = len(even[self.global_rank])
            surplus = [sample for batch in hands[self.global_rank][kept:] for sample in batch]
            offered = dict(gather([(s, trajectories[s].to(torch.device("cpu"))) for s in surplus]))
            taken = (s for batch in even[self.global_rank] for s in batch if s in offered)
            trajectories |= {sample: offered[sample].to(self.device) for sample in taken}
        return even

    def backward_pass(
        self, samples: Sequence[Trajectory], advantage: Tensor, weight: Tensor, share: float = 0
    ) -> list[dict[str, Tensor]]:
        """`share` is a sample's in the gradient's term. Returns what to log of each step."""
        advantage, weight, logged = advantage.to(self.device), weight.to(self.device), []
        for index in samples[0].steps:
            loss, values = self.loss(samples, index, advantage)
            loss = loss * weight
            if gradient := self.config.gradient:
                taught = values["judge_loss"] + gradient.hold * values["change_outside_text"]
                loss = loss + share * gradient.weight * taught
            # Not manual_backward, on which DDP would reduce every micro-batch.
            # `apply_gradients` adds up the ranks' gradients once.
            (loss.sum() / len(samples[0].steps)).backward()
            logged.append({name: value.detach() for name, value in values.items()})
        return logged

    def loss(
        self, samples: Sequence[Trajectory], index: int, advantage: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        policy, kl_weight, gradient = self.policy, self.config.kl_weight, self.config.gradient
        if kl_weight or gradient:
            with torch.no_grad(), policy.adapter.as_at_the_start():
                _, reference = policy.replay(samples, index)
        step, velocity = policy.replay(samples, index)
        generator, schedule = policy.sized(samples[0].request.prompt, policy.rollout)

        def objective(predicted: Tensor, advantage: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
            transition = policy.sampler, schedule, index
            return self.judges.objective.loss(step, predicted, advantage, *transition)

        if self.config.credit_by_place:
            loss, logged = mapped_loss(objective, velocity, advantage_maps(samples, advantage))
        else:
            loss, logged = objective(velocity, advantage)
        if gradient:
            reward = self.judges.rewards[gradient.reward]
            clean = step.latents - float(schedule[index]) * velocity
            logged["judge_loss"] = judges_loss(reward, generator, samples, clean, index)
            logged["change_outside_text"] = change_outside_text(samples, velocity - reference)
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

    def find_micro_batch(self) -> int:
        """By a rollout and an update of the largest picture, with the longest prompt."""
        prompt, last = self.data.costliest(self.drawing.pixels), [self.config.rollout.steps - 2]

        def rehearse(count: int) -> None:
            requests = [Request(prompt, seed) for seed in range(count)]
            forks = [fork for _, fork in self.policy.forks(requests, 0)]
            drawn, _ = self.policy.draw(requests, forks, last, self.judges.objective.renoises)
            self.backward_pass(drawn, torch.ones(count), torch.ones(count))
            self.zero_grad()

        samples = self.config.prompts_per_step * self.config.group_size // rank_count()
        # Still to come: Adam's two moments, the average, and two copies of the gradient.
        later = 5 * sum(weight.nbytes for weight in self.parameters())
        return largest_batch(rehearse, samples, later, self.device)

    def record(
        self, plan: Plan, rewards: Tensor, verdicts: Mapping[Sample, Verdict], bins: list[int]
    ) -> None:
        names, finite = list(self.judges.rewards), rewards.isfinite().all(1)  # [prompts, rewards]
        if broken := [name for name, ok in zip(names, finite.all(0), strict=True) if not ok]:
            self.warn(f"{', '.join(broken)} gave a non-finite reward, so its group is left out")
        usable, judged = finite.all(1), judged_by(self.judges.rewards, plan.prompts)
        if self.config.group_size == 1:  # nothing is compared
            self.means.add({f"reward/{names[0]}": rewards[usable & judged[:, 0]]})
            return
        looks = np.stack([verdicts[sample].thumbnail for sample in plan.requests])
        variety = diversity(looks.reshape(*rewards.shape[:2], -1))
        self.means.add({"groups/non_finite": ~usable, "groups/diversity": variety})
        if usable.any():
            metrics = group_metrics(rewards[usable], names, judged[usable])
            self.means.add(metrics)
            if metrics["groups/flat"].all():
                self.warn("rewards are equal within every group, so there is nothing to learn")
        if self.config.evaluates_at(plan.step + 1) and self.global_rank == 0:
            save_groups(self.folder, plan.step + 1, names, rewards)
        if self.config.curriculum:
            origins = torch.tensor(bins)
            self.means.add({f"bins/{name}": origins == n for n, name in enumerate(BINS)})
            # A group teaches as much as its samples differ.
            column = names.index(self.config.difficulty_rewards[0])
            signals = zip(bins, rewards[..., column].std(1).nan_to_num().tolist(), strict=True)
            self.signals = list(compress(signals, judged[:, column]))
