"""The LightningModule around a policy: loading, evaluating, ranking prompts and saving."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image

from common.console import warn
from common.ocr.pictures import to_pil
from common.runs.folder import CHECKPOINT
from common.seeds import seed_for
from common.training.curriculum import ecdf
from common.training.harness import StepModule
from common.training.ranks import map_shared
from common.training.sharding import shard_frozen
from poca.config import PolicyConfig
from poca.parts import Drawing, Judges
from poca.policy.adapter import BEST_ADAPTER, LATEST_ADAPTER
from poca.policy.rollout import Request
from poca.rewards import score
from poca.rewards.ocr import OcrReward
from poca.training.data import PromptData
from poca.training.evaluation import evaluate, fixed_requests
from poca.training.metrics import Means

SHOWN_PICTURES = 8
PROMPT_CACHE = "prompt_cache"


class PolicyModule(StepModule):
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
        judges = [self.ocr, *self.judges.rewards.values(), *self.judges.measures.values()]
        for judge in {id(judge): judge for judge in judges}.values():
            if hasattr(judge, "load"):
                judge.load(prompts, device)
        self.policy = self.drawing.load_policy(
            prompts, Path(self.config.out) / PROMPT_CACHE, device
        )

    def train(self, mode: bool = True) -> Self:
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
