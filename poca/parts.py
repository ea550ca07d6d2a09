"""The swappable parts that a config names. Making them checks settings and loads no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from common.config.hardware import uses_bf16
from common.config.loading import load_config
from common.config.parts import Component, build
from common.errors import InputError, require
from common.runs.folder import CONFIG
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.generators import Generator, Loading
from poca.objectives import Objective
from poca.pareto import Advantage
from poca.policy.adapter import BEST_ADAPTER, LATEST_ADAPTER, read_adapter
from poca.policy.rollout import Policy
from poca.rewards import Reward
from poca.samplers import Sampler
from poca.trust import check_trusted


def load_run_config(run: Path, overrides: Sequence[str] = ()) -> PolicyConfig:
    require((run / CONFIG).is_file(), f"{run} is no run folder: it has no {CONFIG}")
    stored = load_config(PolicyConfig, [str(run / CONFIG)], presets="poca")
    check_trusted([stored.generator, stored.sampler], run)  # drawing builds no other part
    return load_config(PolicyConfig, [str(run / CONFIG), *overrides], presets="poca")


def adapter_folder(run: Path, best: bool) -> Path:
    return run / (BEST_ADAPTER if best else LATEST_ADAPTER)


@dataclass
class Drawing:
    """All that sampling needs."""

    config: PolicyConfig
    generator: Generator
    sampler: Sampler

    @classmethod
    def from_config(cls, config: PolicyConfig) -> "Drawing":
        generator = build(config.generator, "generator", _methods(Generator))
        return cls(config, generator, build(config.sampler, "sampler", _methods(Sampler)))

    def load_policy(self, prompts: Sequence[Prompt], cache: Path, device: torch.device) -> Policy:
        """The network stays on the CPU, for the caller to move or shard."""
        dtype = (
            torch.bfloat16 if uses_bf16(self.config.trainer.precision, device) else torch.float32
        )
        return Policy(
            self.generator, self.sampler, self.config, Loading(prompts, cache, device, dtype)
        )

    def load_trained(
        self, prompts: Sequence[Prompt], cache: Path, device: torch.device, adapter: Path | None
    ) -> Policy:
        """On `device`, with the adapter in that folder if one is given."""
        tensors = read_adapter(adapter)[0] if adapter else {}  # before the long wait
        policy = self.load_policy(prompts, cache, device).to(device)
        if adapter:
            policy.adapter.load_state(tensors, adapter)
        return policy


@dataclass
class Judges:
    rewards: dict[str, Reward]
    measures: dict[str, Reward]
    advantage: Advantage
    objective: Objective

    @classmethod
    def from_config(cls, config: PolicyConfig) -> "Judges":
        rewards = _build_all(config.rewards, "rewards")
        advantage = build(config.advantage, "advantage")
        try:
            shape = advantage(torch.zeros(1, config.group_size, len(rewards))).shape
            require(shape == (1, config.group_size), "must give one value per sample")
        except InputError as error:
            raise InputError(f"advantage: {error}") from None
        objective = build(config.objective, "objective", _methods(Objective))
        require(
            not (objective.renoises and config.rollout.shared_noise),
            "this objective rolls out without noise, so it needs rollout.shared_noise=false",
        )
        measures = _build_all(config.evaluation.measures, "evaluation.measures")
        return cls(rewards, measures, advantage, objective)


def _methods(protocol: type) -> list[str]:
    return [name for name in vars(protocol) if not name.startswith("_")]


def _build_all(components: dict[str, Component | None], key: str) -> dict[str, Reward]:
    return {name: build(part, f"{key}.{name}") for name, part in components.items() if part}
