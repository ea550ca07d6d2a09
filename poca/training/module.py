"""The LightningModule around a policy: loading, evaluating, ranking prompts and saving."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from common.console import console, warn
from common.errors import require
from common.ocr.pictures import to_pil
from common.runs.folder import CHECKPOINT
from common.runs.log import read_metrics
from common.seeds import rng_for, seed_for
from common.text.prompts import Prompt
from common.training.curriculum import ecdf
from common.training.harness import StepModule
from common.training.sharding import shard_frozen
from poca.config import PolicyConfig
from poca.parts import Drawing, Judges
from poca.policy.adapter import (
    BASE,
    BEST_ADAPTER,
    LATEST_ADAPTER,
    START_ADAPTER,
    STEP,
    kept_adapter,
)
from poca.policy.lora_files import LoraFile
from poca.policy.rollout import Request
from poca.rewards import judged_by, needs_text, score
from poca.rewards.ocr import OcrReward
from poca.rewards.scores import thumbnails
from poca.training import watch
from poca.training.data import PromptData
from poca.training.evaluation import evaluate, fixed_requests, map_pictures
from poca.training.metrics import Means, diversity

SHOWN_PICTURES = 8
SHOWN_SEEDS = 3  # of each shown prompt, to measure diversity
PROMPT_CACHE = "prompt_cache"


class PolicyModule(StepModule):
    data: PromptData

    def __init__(
        self,
        config: PolicyConfig,
        data: PromptData,
        drawing: Drawing,
        judges: Judges,
        start: LoraFile | None = None,
    ) -> None:
        super().__init__(data)
        self.config, self.drawing, self.start = config, drawing, start
        self.folder, self.micro_batch = Path(config.out), config.batch_size
        self.judges = judges  # not a Module, so reward models are never saved, wrapped or trained
        # Sen.ACC and NED come from the engine that trains, if one does.
        engines = (reward for reward in judges.rewards.values() if isinstance(reward, OcrReward))
        self.ocr = next(engines, OcrReward())
        self.final_pictures: dict[str, list[Image.Image]] = {}
        self.means = Means()
        self.headline = [f"reward/{name}" for name in judges.rewards]
        self.best_score = -float("inf")
        self.stale_evaluations = 0  # since the best one
        self.steps_learned = 0
        self.has_run_away = False
        self.automatic_optimization = False
        self.strict_loading = False  # `on_load_checkpoint` is strict

    def warn(self, message: str) -> None:
        if self.global_rank == 0:
            warn(f"step {self.data.steps_done + 1}: {message}")

    def training_metrics(self) -> dict[str, Any]:
        means = self.means.pop()
        if not self.has_run_away and (message := watch.runaway(means.get("groups/drift", 0))):
            self.has_run_away = True
            if self.global_rank == 0:
                warn(f"step {self.data.steps_done}: {message}")
        return means

    def score_items(self, items: Sequence[int], samples: int) -> list[float]:
        """For the curriculum: each prompt's mean reward, or its mean rank among several."""
        rewards = {name: self.judges.rewards[name] for name in self.config.difficulty_rewards}
        key = self.config.seed, "difficulty", self.data.steps_done
        judged = judged_by(rewards, [self.data.prompts[item] for item in items]).all(1).numpy()
        requests = [
            Request(self.data.prompts[item], seed_for(*key, item, sample))
            for item in np.array(items)[judged].tolist()
            for sample in range(samples)
        ]
        if not requests:
            return [0.0] * len(items)

        def judge(images: Tensor, prompts: list[Prompt]) -> list[list[float]]:
            return score(rewards, images, prompts).tolist()

        scores = map_pictures(judge, self.policy, requests, self.policy.rollout, self.micro_batch)
        means = torch.tensor(scores).view(-1, samples, len(rewards)).mean(1)
        known = (means if len(rewards) == 1 else ecdf(means.nan_to_num())).mean(1).numpy()
        # Prompts without text borrow a score, so that each bin gets its share of them.
        ranked = rng_for(*key).choice(known, len(items))
        ranked[judged] = known
        return ranked.tolist()

    def evaluate(self) -> dict[str, float]:
        settings, held_out, log = self.config.evaluation, self.data.held_out, self.run_log
        with self.policy.adapter.averaged():
            measures, spreads = evaluate(
                self.policy, held_out, self.ocr, self.judges.measures, self.micro_batch
            )
            shown, looks = self.held_out_pictures(SHOWN_SEEDS)
        log.pictures("eval/pictures", shown, [prompt.prompt for prompt in held_out[: len(shown)]])
        log.scalars({watch.SPREAD.format(name): spread for name, spread in spreads.items()})
        log.scalars({watch.DIVERSITY: diversity(looks).mean()})
        self.stale_evaluations += 1
        if measures[settings.best_by] > self.best_score:
            self.best_score, self.stale_evaluations = measures[settings.best_by], 0
            self.save_adapter(BEST_ADAPTER)
        if settings.keep_adapters and self.data.steps_done:
            self.save_adapter(kept_adapter(self.data.steps_done))
        self._stop_if_stale(self.data.steps_done)
        return measures

    def _stop_if_stale(self, steps_done: int) -> None:
        settings = self.config.evaluation
        if settings.patience and self.stale_evaluations >= settings.patience:
            if steps_done < self.data.steps and self.global_rank == 0:
                console.print(
                    f"The run ends at step {steps_done}: {settings.best_by} has not risen for "
                    f"{self.stale_evaluations} evaluations. --best names its best adapter"
                )
            self.data.steps = steps_done

    def held_out_pictures(self, seeds: int = 1) -> tuple[list[Image.Image], np.ndarray]:
        """The first seed's pictures, and the thumbnails [prompts, seeds, values] of all."""

        def look(images: Tensor, _: list[Prompt]) -> list[tuple[Image.Image, np.ndarray]]:
            images = images.nan_to_num()
            return list(zip(map(to_pil, images), thumbnails(images), strict=True))

        prompts, policy = self.data.held_out[:SHOWN_PICTURES], self.policy
        requests = [request for seed in range(seeds) for request in fixed_requests(prompts, seed)]
        drawn = map_pictures(look, policy, requests, policy.evaluation, self.micro_batch)
        looks = np.stack([thumbnail for _, thumbnail in drawn]).reshape(seeds, len(prompts), -1)
        return [picture for picture, _ in drawn[: len(prompts)]], looks.swapaxes(0, 1)

    def on_train_batch_end(self, *_: Any) -> None:
        """This comes after the callbacks, so the step's row is logged."""
        if self.global_rank == 0 and self.config.evaluates_at(self.data.steps_done):
            measures = [name for name, x in self.judges.measures.items() if not needs_text(x)]
            if message := watch.harm(read_metrics(self.folder), measures, self.data.held_out):
                warn(f"step {self.data.steps_done}: {message}")

    def on_train_end(self) -> None:
        if self.data.steps_done == self.data.steps:
            with self.policy.adapter.as_at_the_start():
                self.final_pictures["held out, before"] = self.held_out_pictures()[0]
            with self.policy.adapter.averaged():
                self.final_pictures["held out, after"] = self.held_out_pictures()[0]

    def save_adapter(self, name: str) -> None:
        if self.global_rank == 0:
            notes = {STEP: str(self.data.steps_done), BASE: self.drawing.fingerprint}
            self.policy.adapter.save(self.folder / name, notes)

    def configure_model(self) -> None:
        self.load_models(self.trainer.strategy.root_device)

    def load_models(self, device: torch.device) -> None:
        """Rewards first: their missing weights should be named before the long wait."""
        prompts, mesh = self.data.prompts + self.data.held_out, self.device_mesh
        with_text = [prompt for prompt in prompts if prompt.text]
        judges = [self.ocr, *self.judges.rewards.values(), *self.judges.measures.values()]
        for judge in {id(judge): judge for judge in judges}.values():
            if hasattr(judge, "load"):
                judge.load(with_text if needs_text(judge) else prompts, device)
        cache = self.folder / PROMPT_CACHE
        self.policy = self.drawing.load_policy(prompts, cache, device, self.start, bool(mesh))
        compiles = self.config.compile
        self.policy.tune(device.type == "cuda" if compiles is None else compiles)
        if mesh:
            self.policy.adapter.layers.keep_apart()
            shard_frozen(self.policy.network, mesh["data_parallel"])
        # All that Lightning sees, so that it neither broadcasts the network nor copies it back.
        self.trained = nn.ParameterList(self.policy.adapter.weights.values())
        if self.start and self.start.path.parent != self.folder / START_ADAPTER:
            self.save_adapter(START_ADAPTER)  # a resume must not depend on the user's file

    def on_fit_start(self) -> None:
        if self.config.micro_batch == "auto" and self.device.type == "cuda":
            self.micro_batch = self.find_micro_batch()
            if self.global_rank == 0:
                console.print(f"micro_batch={self.micro_batch} fits")

    def find_micro_batch(self) -> int:
        raise NotImplementedError

    def configure_optimizers(self) -> torch.optim.Optimizer:
        lr, decay = self.config.lr, self.config.weight_decay
        return torch.optim.AdamW(self.parameters(), lr, weight_decay=decay, fused=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        adapter = self.policy.adapter
        checkpoint.update(state_dict={}, lora=adapter.state(), ema=adapter.average)
        checkpoint.update(best=self.best_score, stale=self.stale_evaluations)
        checkpoint.update(base=self.drawing.fingerprint, learned=self.steps_learned)
        self.save_adapter(LATEST_ADAPTER)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        require(
            checkpoint.get("base") in (None, self.drawing.fingerprint),
            f"the base model's files are not those that {self.folder} was trained on. Put them "
            f"back, or begin a new run on these with out=NEW start_from={self.folder}",
        )
        self.policy.adapter.load_state(checkpoint["lora"], self.folder / CHECKPOINT)
        self.policy.adapter.average, self.best_score = checkpoint["ema"], checkpoint["best"]
        self.stale_evaluations = checkpoint.get("stale", 0)
        self.steps_learned = checkpoint.get("learned", 0)
        self._stop_if_stale(checkpoint[type(self.data).__name__]["steps_done"])
        # A run from 0.2 has no record by which an edit of its config.yaml could be refused.
        for group in checkpoint["optimizer_states"][0]["param_groups"]:
            group.update(lr=self.config.lr, weight_decay=self.config.weight_decay)
