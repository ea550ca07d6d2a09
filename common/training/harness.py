"""The harness that every training shares: evaluate, log, show progress, checkpoint, resume."""

import logging
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from common.config.hardware import default_device, uses_bf16
from common.config.run import RunConfig
from common.console import console
from common.errors import StepFailed
from common.io.files import write_json
from common.processes import is_first_process
from common.runs.folder import CHECKPOINT, PREVIOUS_CHECKPOINT, SUMMARY, newest_checkpoint
from common.runs.log import RunLog
from common.seeds import seed_for
from common.training.checkpoints import AtomicCheckpointIO, Checkpointer
from common.training.data import StepData
from common.training.ranks import Ranks
from common.training.sharding import FrozenShardsStrategy
from common.training.slurm import cluster_plugins, requeue_if_asked


class StepModule(LightningModule):
    """A LightningModule whose `training_step` gets a step number. See `StepData`."""

    # The logged values that the progress bar shows.
    headline: Sequence[str] = ()
    signals: Sequence[tuple[int, float]] = ()  # for an adaptive curriculum

    def __init__(self, data: StepData) -> None:
        super().__init__()
        self.data = data
        self.run_log = RunLog()

    def evaluate(self) -> dict[str, float]:
        """Held-out measures of the current weights."""
        raise NotImplementedError

    def training_metrics(self) -> dict[str, Any]:
        """What was measured since the last call."""
        raise NotImplementedError


class Monitor(Callback):
    """Counts steps, evaluates, logs, and draws the progress bar."""

    def __init__(self, module: StepModule, config: RunConfig) -> None:
        self.module, self.config = module, config
        self.before: dict[str, float] = {}
        self.after: dict[str, float] = {}
        self.seconds = 0.0  # up to the last step's end, over all parts of a resumed run
        self._started = time.perf_counter()
        self._shown = ""

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        done, resumed = self.module.data.steps_done, bool(self.before)
        self.progress = Progress(
            "{task.description}",
            BarColumn(None),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            "left",
            console=console,
            speed_estimate_period=600,  # long enough to average over evaluations
            refresh_per_second=2,
            disable=not trainer.is_global_zero,
        )
        self._task = self.progress.add_task("starting", total=self.config.steps, completed=done)
        self.progress.start()
        if trainer.is_global_zero:
            self.module.run_log.open(self.config, done if resumed else None)
        if not resumed:
            self.before = self._evaluate()
            self.module.run_log.commit(0)

    def on_train_batch_start(self, trainer: Trainer, _: Any, step: int, *__: Any) -> None:
        torch.manual_seed(seed_for(self.config.seed, "global", step))  # for dropout

    def on_train_batch_end(self, *_: Any) -> None:
        config, data, log = self.config, self.module.data, self.module.run_log
        data.steps_done += 1
        done = data.steps_done
        evaluation_is_due = config.evaluates_at(done)
        if evaluation_is_due:
            try:
                self.after = self._evaluate()
            except StepFailed:
                data.steps_done -= 1  # so that a resumed run evaluates here
                raise
        self.seconds = time.perf_counter() - self._started
        if evaluation_is_due or done % config.log_every == 0:
            log.scalars({**self.module.training_metrics(), "time/elapsed": self.seconds})
            shown = [key for key in self.module.headline if key in log.pending]
            self._shown = "  ".join(f"{key.split('/')[1]} {log.pending[key]:.3f}" for key in shown)
            log.commit(done)
        self.progress.update(self._task, completed=done, description=self._shown)

    def _evaluate(self) -> dict[str, float]:
        self.progress.update(self._task, description="evaluating")
        started, was_training = time.perf_counter(), self.module.training
        with torch.no_grad():
            measures = self.module.eval().evaluate()
        self.module.train(was_training)
        self.module.run_log.scalars({f"eval/{key}": value for key, value in measures.items()})
        self.module.run_log.scalars({"time/evaluation": time.perf_counter() - started})
        if is_first_process():
            values = "  ".join(f"{key} {value:.3f}" for key, value in measures.items())
            console.print(f"step {self.module.data.steps_done}, held out: {values}")
        return measures

    def close(self) -> None:
        if hasattr(self, "progress"):
            self.progress.stop()
        self.module.run_log.close()

    def state_dict(self) -> dict[str, Any]:
        return {"before": self.before, "after": self.after, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.before, self.after = state_dict["before"], state_dict["after"]
        self.seconds = state_dict["seconds"]
        self._started -= self.seconds


def fit(
    module: StepModule, config: RunConfig, callbacks: Sequence[Callback] = (), autocast: bool = True
) -> dict[str, Any]:
    """Train to `config.steps`, from the folder's checkpoint if it has one. Returns the summary."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    folder = Path(config.out)
    monitor = Monitor(module, config)
    checkpointer = Checkpointer(module.data, folder / CHECKPOINT, config.checkpoint_every)
    bf16 = uses_bf16(config.trainer.precision, default_device(config.trainer))
    shards = config.trainer.strategy == "fsdp" and config.trainer.ranks > 1
    Ranks.in_lockstep = shards
    trainer = Trainer(
        default_root_dir=folder,  # under SLURM, Lightning resumes any hpc_ckpt_* in it
        accelerator=config.trainer.accelerator,
        devices=config.trainer.devices,
        num_nodes=config.trainer.nodes,
        strategy=FrozenShardsStrategy(config.trainer.ranks) if shards else "auto",
        precision="bf16-mixed" if autocast and bf16 else "32-true",
        callbacks=[*callbacks, monitor, checkpointer],
        plugins=[
            AtomicCheckpointIO(folder / PREVIOUS_CHECKPOINT),
            *cluster_plugins(config.trainer),
        ],
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
        use_distributed_sampler=False,
    )
    try:
        with warnings.catch_warnings():
            # Lightning's advice on loaders and train mode does not fit a loader of step numbers.
            warnings.filterwarnings("ignore", module="lightning")
            trainer.fit(module, datamodule=module.data, ckpt_path=newest_checkpoint(folder))
    finally:
        monitor.close()
    done = module.data.steps_done
    if done < module.data.steps:
        console.print(f"Stopped and saved at step {done}. The same command resumes the run.")
        requeue_if_asked(checkpointer.stop_signal)
        raise SystemExit(128 + checkpointer.stop_signal)
    summary: dict[str, Any] = {"steps": done, "seconds": round(monitor.seconds, 1)}
    summary |= {"before": monitor.before, "after": monitor.after}
    if is_first_process():
        write_json(folder / SUMMARY, summary)
    return summary
