"""Training a small network from scratch: the sign generator and the IDS reader."""

from dataclasses import dataclass, field
from typing import Any

import torch
from timm.optim import Muon
from torch import Tensor, nn
from torchmetrics import MeanMetric

from common.config.run import RunConfig, TrainerConfig
from common.errors import require, require_between, require_positive
from common.training.data import StepData
from common.training.harness import StepModule

WARM_UP, COOL_DOWN = 0.02, 0.6  # shares of the run


@dataclass
class SupervisedConfig(RunConfig):
    batch_size: int = 32
    lr: float = 2e-3
    weight_decay: float = 0.02
    workers: int = 0  # processes that draw batches ahead
    log_every: int = 25
    checkpoint_every: int = 250
    trainer: TrainerConfig = field(default_factory=lambda: TrainerConfig(precision="auto"))

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "batch_size", "lr")
        require_between(self, 0, 1, "weight_decay")
        require(self.trainer.strategy == "ddp", "trainer.strategy=fsdp is for post-training only")
        require(
            self.batch_size >= self.trainer.ranks, "batch_size is less than the number of ranks"
        )
        require_between(self, 0, 256, "workers")


class SupervisedModule(StepModule):
    """Subclasses write `losses` and `evaluate`."""

    def __init__(self, data: StepData, config: SupervisedConfig, losses: list[str]) -> None:
        super().__init__(data)
        self.config = config
        self.headline = [f"loss/{name}" for name in losses]
        self.running = nn.ModuleDict({name: MeanMetric() for name in losses})

    def losses(self, batch: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def training_step(self, step: int) -> Tensor:
        losses = self.losses(self.transfer_batch_to_device(self.data.batch(step), self.device, 0))
        for name, loss in losses.items():
            self.running[name](loss.detach())
        # Set from the step alone, so that a resumed run needs no scheduler state.
        progress = (step + 0.5) / self.config.steps
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.config.lr * min(progress / WARM_UP, 1, (1 - progress) / COOL_DOWN)
        return torch.stack(list(losses.values())).sum()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if not nn.utils.clip_grad_norm_(self.parameters(), 1.0).isfinite():
            optimizer.zero_grad()  # parameters without a gradient are not updated

    def training_metrics(self) -> dict[str, Any]:
        means = {}
        for name, metric in self.running.items():
            assert isinstance(metric, MeanMetric)
            means[f"loss/{name}"] = metric.compute()
            metric.reset()
        return means

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Muon serves the hidden weight matrices; tables, heads, norms and biases get AdamW.
        hidden: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in self.named_parameters():
            is_hidden = parameter.ndim > 1 and "embedding" not in name and "head" not in name
            (hidden if is_hidden else others).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": hidden},
            {"params": others, "use_fallback": True, "weight_decay": 0},
        ]
        return Muon(groups, lr=self.config.lr, weight_decay=self.config.weight_decay, nesterov=True)
