"""The swappable parts that a config names. Making them checks settings and loads no model."""

from dataclasses import dataclass

import torch

from common.config import Component, build
from common.errors import InputError, require
from common.hardware import default_device, uses_bf16
from poca.config import PolicyConfig
from poca.generators import Generator
from poca.pareto import Advantage
from poca.policy import Policy
from poca.rewards import Reward
from poca.samplers import Sampler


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

    def load_policy(self) -> Policy:
        config = self.config
        steps, bf16 = (
            config.rollout.steps,
            uses_bf16(config.trainer.precision, default_device(config.trainer)),
        )
        return Policy(self.generator, self.sampler, config.lora, steps, config.seed, bf16)


@dataclass
class Judges:
    rewards: dict[str, Reward]
    measures: dict[str, Reward]
    advantage: Advantage

    @classmethod
    def from_config(cls, config: PolicyConfig) -> "Judges":
        rewards = _build_all(config.rewards, "rewards")
        advantage = build(config.advantage, "advantage")
        try:
            shape = advantage(torch.zeros(1, config.group_size, len(rewards))).shape
            require(shape == (1, config.group_size), "must give one value per sample")
        except InputError as error:
            raise InputError(f"advantage: {error}") from None
        return cls(
            rewards, _build_all(config.evaluation.measures, "evaluation.measures"), advantage
        )


def _methods(protocol: type) -> list[str]:
    return [name for name in vars(protocol) if not name.startswith("_")]


def _build_all(components: dict[str, Component | None], key: str) -> dict[str, Reward]:
    return {name: build(part, f"{key}.{name}") for name, part in components.items() if part}
