"""The swappable parts that a config names. Making them checks settings and loads no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from common.config.hardware import uses_bf16
from common.config.loading import explained, load_config
from common.config.parts import Component, build
from common.console import warn
from common.errors import InputError, require
from common.io.provenance import fingerprint, sources_of
from common.runs.folder import CONFIG
from common.seeds import pick, rng_for
from common.text.prompts import Prompt
from poca.config import PolicyConfig
from poca.generators import Generator, Loading
from poca.objectives import Objective
from poca.pareto import Advantage, GroupAdvantage
from poca.policy.adapter import (
    BASE,
    BEST_ADAPTER,
    LATEST_ADAPTER,
    is_untrained,
    kept_adapter,
    read_adapter,
)
from poca.policy.lora_files import LoraFile
from poca.policy.rollout import Policy, sized
from poca.rewards import Reward
from poca.samplers import Sampler
from poca.trust import OURS, check_trusted

_WEIGHTS = ".safetensors .pt .pth .bin .ckpt .onnx .gguf .npy .npz .pkl".split()
_DRAWING_KEYS = (
    *"generator sampler shapes lora micro_batch trainer.precision trainer.accelerator".split(),
    *"rollout evaluation.steps evaluation.guidance".split(),
)


def load_run_config(run: Path, overrides: Sequence[str] = ()) -> PolicyConfig:
    require((run / CONFIG).is_file(), f"{run} is no run folder: it has no {CONFIG}")
    config = load_config(PolicyConfig, [str(run / CONFIG), *overrides], presets="poca")
    check_trusted([config.generator, config.sampler], run, overrides)  # drawing builds no others
    return config


def check_change_pictures(overrides: Sequence[str], config: PolicyConfig) -> None:
    """For the commands that draw and do not train. `config` has the overrides."""
    for key in (override.partition("=")[0] for override in overrides):
        applies = any(f"{key}.".startswith(f"{known}.") for known in _DRAWING_KEYS)
        require(applies, f"set: {key} changes no picture; there are {', '.join(_DRAWING_KEYS)}")
        name = key.removeprefix("rollout.")
        require(
            name not in ("steps", "guidance") or getattr(config.evaluation, name) is None,
            f"set: {key} changes no picture here; set evaluation.{name}",
        )


def adapter_folder(run: Path, best: bool, step: int | None = None) -> Path:
    require(not best or step is None, "give --best or --step, not both")
    if step is not None:
        kept = ", ".join(str(int(x.name[5:])) for x in sorted(run.glob("adapters/step-*")))
        advice = f"it has steps {kept}" if kept else "evaluation.keep_adapters=true keeps them"
        require(
            (run / kept_adapter(step)).is_dir(), f"{run} has no adapter of step {step}; {advice}"
        )
        return run / kept_adapter(step)
    if best and is_untrained(run / BEST_ADAPTER):
        warn(f"no evaluation of {run} beat its first, so its best adapter is the untrained one")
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
        for width, height in config.sizes:
            with explained("shapes"):
                sized(generator, Prompt("", width=width, height=height))
        return cls(config, generator, build(config.sampler, "sampler", _methods(Sampler)))

    def prepare(self, prompt: Prompt) -> Prompt:
        """The prompt as it will be drawn. Its shape depends on its words alone."""
        config = self.config
        if config.shapes and not prompt.size and not prompt.polygons:
            width, height = pick(rng_for("shape", prompt.prompt), config.sizes)
            prompt = replace(prompt, width=width, height=height)
        require(
            config.is_guided or not (prompt.negative_prompt and self.generator.component),
            "a negative prompt has no effect without guidance; raise rollout.guidance",
        )
        return sized(self.generator, prompt).prepare(prompt)

    def pixels(self, prompt: Prompt) -> int:
        return math.prod(prompt.size or getattr(self.generator, "picture_size", (1, 1)))

    @cached_property
    def fingerprint(self) -> str:
        """Of the base model's files."""
        return fingerprint(*sources_of(self.config.generator, self.generator))

    def load_policy(
        self,
        prompts: Sequence[Prompt],
        cache: Path,
        device: torch.device,
        start: LoraFile | None = None,
        for_sharding: bool = False,
    ) -> Policy:
        """On `device`, but for a network that the caller will shard."""
        dtype = (
            torch.bfloat16 if uses_bf16(self.config.trainer.precision, device) else torch.float32
        )
        loading = Loading(
            prompts, cache, device, dtype, torch.device("cpu") if for_sharding else None
        )
        return Policy(self.generator, self.sampler, self.config, loading, start)

    def load_trained(
        self, prompts: Sequence[Prompt], cache: Path, device: torch.device, adapter: Path | None
    ) -> Policy:
        """With the adapter in that folder, if one is given."""
        if not adapter:
            return self.load_policy(prompts, cache, device)
        tensors, metadata = read_adapter(adapter)  # before the long wait
        # What a run started from decided its adapter's layers and rank.
        shaped_like = LoraFile.read(adapter) if self.config.start_from else None
        policy = self.load_policy(prompts, cache, device, shaped_like)
        policy.adapter.load_state(tensors, adapter)
        if BASE in metadata and metadata[BASE] != self.fingerprint:
            warn(f"{adapter} was trained on other files than this base model's")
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
            if isinstance(advantage, GroupAdvantage):
                advantage.name_rewards(list(rewards))
            shape = advantage(torch.zeros(1, config.group_size, len(rewards))).shape
            require(shape == (1, config.group_size), "must give one value per sample")
        except InputError as error:
            raise InputError(f"advantage: {error}") from None
        objective = build(config.objective, "objective", _methods(Objective))
        require(
            not (objective.renoises and config.rollout.shared_noise),
            "this objective rolls out without noise, so it needs rollout.shared_noise=false",
        )
        require(
            not config.credit_by_place or hasattr(advantage, "leverage"),
            "credit_by_place needs an advantage that has `leverage`",
        )
        require(
            not config.gradient or hasattr(rewards[config.gradient.reward], "loss"),
            "gradient.reward must have a `loss`, as idspect.Inspector does",
        )
        measures = _build_all(config.evaluation.measures, "evaluation.measures")
        return cls(rewards, measures, advantage, objective)

    def sources(self, config: PolicyConfig) -> dict[str, list[Path]]:
        """The user's files. Ours change with a release, and stored runs must outlive that."""
        sections = [
            ("rewards", config.rewards, self.rewards),
            ("evaluation.measures", config.evaluation.measures, self.measures),
        ]
        return {
            f"{key}.{name}": _own_sources(settings[name] or {}, part)
            for key, settings, parts in sections
            for name, part in parts.items()
        }


def _own_sources(settings: Component, part: object) -> list[Path]:
    """Unless the part says which, only weights: another file may be one that it writes."""
    ours = [Path(__file__).parents[1] / package for package in OURS]
    return [
        path
        for path in sources_of(settings, part)
        if not any(map(path.is_relative_to, ours))
        and (hasattr(part, "sources") or any(x.suffix in _WEIGHTS for x in (path, *path.glob("*"))))
    ]


def _methods(protocol: type) -> list[str]:
    return [name for name in vars(protocol) if not name.startswith("_")]


def _build_all(components: dict[str, Component | None], key: str) -> dict[str, Reward]:
    return {name: build(part, f"{key}.{name}") for name, part in components.items() if part}
