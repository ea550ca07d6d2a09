"""The settings of a post-training run. The defaults are POCA on the embedded generator."""

import re
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from common.config.parts import TARGET, Component
from common.config.run import RunConfig
from common.errors import InputError, require, require_between, require_positive
from common.text.prompts import MAX_SIDE
from common.training.curriculum import CurriculumConfig

_SIGNS = "poca.generators.signs.generator.SignGenerator"
_OCR = "poca.rewards.ocr.OcrReward"
UNMEASURED_BATCH = 4
_IMAGE_REWARDS = {"clip": "poca.rewards.clip.ClipScore", "aesthetic": "poca.rewards.clip.ClipIqa"}


def _components(paths: dict[str, str]) -> dict[str, Component | None]:
    return {name: {TARGET: path} for name, path in paths.items()}


def parse_shape(shape: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(\d{1,5}) *[x×X*] *(\d{1,5})", shape.strip())
    if not sides or not all(0 < int(side) <= MAX_SIDE for side in sides.groups()):
        raise InputError(f"{shape} is no shape; write width and height as in 768x512")
    return int(sides[1]), int(sides[2])


def default_rewards() -> dict[str, Component | None]:
    return _components({"ocr": _OCR, **_IMAGE_REWARDS})


@dataclass
class LoraConfig:
    rank: int = 16
    alpha: float = 16.0
    targets: list[str] | None = None  # ends of module names; null is the generator's choice
    gaussian: bool = False  # peft's initialisation of that name, in place of its default

    def __post_init__(self) -> None:
        require_positive(self, "rank", "alpha", prefix="lora.")


@dataclass
class RolloutConfig:
    steps: int = 6
    guidance: float = 1.0
    # Each training step draws `noisy_steps` of the steps in the window. Only they add noise, and
    # only they train. A null window is every step but the last; a null count is the whole window.
    noisy_window: list[int] | None = field(default_factory=lambda: [0, 1, 2])
    noisy_steps: int | None = 1
    adjacent: bool = False  # draw steps that follow each other in the window
    shared_noise: bool = True  # a group starts from one latent
    fp8: bool = False  # for the steps that do not train, on a card that has it

    def __post_init__(self) -> None:
        require_between(self, 2, 1000, "steps", prefix="rollout.")
        require_between(self, 1, 1000, "guidance", prefix="rollout.")
        window = self.window
        require(
            window
            and len(set(window)) == len(window)
            and set(window) <= set(range(self.steps - 1)),
            f"rollout.noisy_window must be distinct steps from 0 to {self.steps - 2}: "
            "the last step has no noise",
        )
        if self.noisy_steps is not None:
            require_between(self, 1, len(window), "noisy_steps", prefix="rollout.")

    @property
    def window(self) -> list[int]:
        return list(range(self.steps - 1)) if self.noisy_window is None else self.noisy_window

    def draw_noisy_steps(self, rng: np.random.Generator) -> list[int]:
        window = self.window
        count = self.noisy_steps or len(window)
        if self.adjacent:
            return window[rng.integers(len(window) - count + 1) :][:count]
        return rng.choice(window, count, replace=False).tolist()


@dataclass
class GradientConfig:
    """A reward's own gradient, as a term of the loss."""

    reward: str = "ocr"
    weight: float = 1.0
    hold: float = 10.0  # the weight of the velocity's squared change outside the text

    def __post_init__(self) -> None:
        require_positive(self, "weight", prefix="gradient.")
        require_between(self, 0, 10**6, "hold", prefix="gradient.")


@dataclass
class EvaluationConfig:
    count: int | None = None  # prompts, at most; null is 256, or all of eval_prompts
    share: float = 0.2  # of `prompts`, at most
    # Reported beside Sen.ACC and NED, whichever rewards train. Each is called like a reward.
    measures: dict[str, Component | None] = field(
        default_factory=lambda: _components(_IMAGE_REWARDS)
    )
    best_by: str = "ned"
    steps: int | None = None  # of denoising; null is as in rollouts
    guidance: float | None = None  # likewise
    shape: str | None = None  # as 1024x1024, for prompts without a size; likewise
    keep_adapters: bool = False  # of every evaluation
    patience: int | None = None  # end the run after this many evaluations without a new best

    def __post_init__(self) -> None:
        require_positive(self, *["count"] * (self.count is not None), prefix="evaluation.")
        require_between(self, 0, 0.9, "share", prefix="evaluation.")
        given = [
            name for name in ("steps", "guidance", "patience") if getattr(self, name) is not None
        ]
        require_between(self, 1, 1000, *given, prefix="evaluation.")
        names = ["sen_acc", "ned", *(name for name, used in self.measures.items() if used)]
        require(self.best_by in names, f"evaluation.best_by must be one of {', '.join(names)}")


@dataclass
class PolicyConfig(RunConfig):
    droppable: ClassVar[tuple[str, ...]] = ("rewards",)  # null there must name what exists

    out: str = "runs/poca"
    steps: int = 90
    eval_every: int = 30
    rollouts_every: int | None = 10  # steps between those that rollouts.html shows
    start_from: str | None = None  # a run or a LoRA
    prompts: str = "builtin:signs"
    eval_prompts: str | None = None  # null holds out a share of `prompts`
    max_prompts: int | None = None  # train on a random subset; a smaller one is part of a larger
    prompts_checksum: str | int | None = None  # filled in, so a resume notices changed files
    shapes: list[str] | None = None  # as 768x512; a prompt without a size gets one
    prompts_per_step: int = 2  # over all ranks
    group_size: int = 16
    micro_batch: int | Literal["auto"] = 16  # pictures per forward pass on one rank

    generator: Component = field(default_factory=lambda: {TARGET: _SIGNS})
    sampler: Component = field(default_factory=lambda: {TARGET: "poca.samplers.CPS"})
    rewards: dict[str, Component | None] = field(default_factory=default_rewards)
    advantage: Component = field(default_factory=lambda: {TARGET: "poca.pareto.GroupAdvantage"})
    objective: Component = field(default_factory=lambda: {TARGET: "poca.objectives.Clipped"})

    credit_by_place: bool = False  # for the rewards that say where they were earned
    gradient: GradientConfig | None = None

    lr: float = 3e-4
    weight_decay: float = 1e-4
    max_grad_norm: float = 1.0
    kl_weight: float = 8e-4
    updates_per_step: int = 1  # each takes its share of the step's groups
    ema_decay: float | None = 0.88  # the average is what is evaluated and saved
    ema_every: int = 1  # steps
    gradient_checkpointing: bool = False
    compile: bool | None = None  # the network's blocks; null is on a CUDA GPU only

    lora: LoraConfig = field(default_factory=LoraConfig)
    rollout: RolloutConfig = field(default_factory=RolloutConfig)
    curriculum: CurriculumConfig | None = field(default_factory=lambda: CurriculumConfig(samples=1))
    difficulty_reward: str | None = None  # null is the first reward, and "all" ranks by each
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "prompts_per_step", "lr", "max_grad_norm")
        require_between(self, 1 if self.gradient else 2, 4096, "group_size")
        require_positive(self, "ema_every")
        require(0 <= (self.ema_decay or 0) < 1, "ema_decay must be from 0 to below 1")
        needed = -(-self.trainer.ranks // self.group_size)
        require(
            self.prompts_per_step >= needed,
            f"each rank needs a sample: set prompts_per_step={needed} or more",
        )
        require_between(self, 0, 1000, "kl_weight", "weight_decay")
        require_between(self, 1, self.prompts_per_step, "updates_per_step")
        # A dropped default must stay on record, or it would come back when the config is read.
        self.rewards = {k: v for k, v in self.rewards.items() if v or k in default_rewards()}
        names = [name for name, reward in self.rewards.items() if reward]
        require(names, "rewards: at least one is needed")
        require(
            self.difficulty_reward in (None, "all", *names),
            f"difficulty_reward must be all or one of {', '.join(names)}",
        )
        require(
            not self.gradient or self.gradient.reward in names,
            f"gradient.reward must be one of {', '.join(names)}",
        )
        require(
            self.group_size > 1 or (len(names) == 1 and not self.credit_by_place),
            "with group_size=1 only the gradient teaches: drop other rewards and credit_by_place",
        )
        optional = "max_prompts", "rollouts_every", "micro_batch"
        require_positive(self, *(n for n in optional if getattr(self, n) not in (None, "auto")))
        require(self.shapes is None or self.sizes, "shapes is empty; use shapes=null to have none")

    @property
    def sizes(self) -> list[tuple[int, int]]:
        return list(map(parse_shape, self.shapes or []))

    @property
    def is_guided(self) -> bool:
        return max(self.rollout.guidance, self.evaluation.guidance or 1) > 1

    @property
    def batch_size(self) -> int:
        """Where nothing measures what fits."""
        if self.micro_batch != "auto":
            return self.micro_batch
        return UNMEASURED_BATCH

    def shows_rollouts_at(self, steps_done: int) -> bool:
        every = self.rollouts_every
        return every is not None and (steps_done % every == 0 or steps_done in (1, self.steps))

    @property
    def parts(self) -> list[Component | None]:
        judges = *self.rewards.values(), *self.evaluation.measures.values()
        return [self.generator, self.sampler, self.advantage, self.objective, *judges]

    @property
    def difficulty_rewards(self) -> list[str]:
        names = [name for name, reward in self.rewards.items() if reward]
        chosen = self.difficulty_reward or names[0]
        return [chosen] if chosen in names else names
