"""The settings that every kind of training has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from common.errors import require_between, require_positive
from common.io.files import FORMAT, check_format

Precision = Literal["fp32", "bf16", "auto"]  # "auto" is bf16 where the hardware has it


@dataclass
class TrainerConfig:
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    devices: int = 1  # on each node
    nodes: int = 1
    strategy: Literal["ddp", "fsdp"] = "ddp"  # with more than one rank
    precision: Precision = "fp32"

    def __post_init__(self) -> None:
        require_positive(self, "devices", "nodes", prefix="trainer.")

    @property
    def ranks(self) -> int:
        return self.devices * self.nodes


@dataclass
class WandbConfig:
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "poca-idspect"


@dataclass
class RunConfig:
    format: int = FORMAT
    out: str = "runs/run"
    seed: int = 0
    steps: int = 100
    checkpoint_every: int = 10
    eval_every: int = 50
    log_every: int = 1
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)

    def __post_init__(self) -> None:
        check_format(self.format, Path("the config"))
        require_positive(self, "steps", "checkpoint_every", "eval_every", "log_every")
        require_between(self, 0, 2**32 - 1, "seed")

    def evaluates_at(self, steps_done: int) -> bool:
        return steps_done % self.eval_every == 0 or steps_done == self.steps
