"""Running under SLURM with our own checkpoints. Lightning would save and resume its own."""

import os
import signal
import subprocess
from typing import Any

from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from common.config.run import TrainerConfig
from common.errors import require
from common.processes import is_first_process


def cluster_plugins(trainer: TrainerConfig) -> list[Any]:
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return []
    tasks, nodes = int(os.environ["SLURM_NTASKS"]), int(os.getenv("SLURM_NNODES", trainer.nodes))
    if tasks == trainer.nodes == 1:
        return [LightningEnvironment()]  # the one task starts the other ranks itself
    require(
        (tasks, nodes) == (trainer.ranks, trainer.nodes),
        f"SLURM started {tasks} tasks on {nodes} nodes, and each must be a rank: set "
        f"trainer.nodes={nodes} trainer.devices={max(tasks // nodes, 1)}",
    )
    os.environ["SLURM_NTASKS_PER_NODE"] = str(trainer.devices)  # Lightning refuses --ntasks alone
    return [SLURMEnvironment(auto_requeue=False)]


def requeue_if_asked(stop_signal: int) -> None:
    """With `--signal=USR1@SECONDS`, SLURM sends that signal before the job's time is up."""
    job = os.getenv("SLURM_JOB_ID")  # each task of an array has its own
    if job and stop_signal == signal.SIGUSR1 and is_first_process():
        subprocess.run(["scontrol", "requeue", job], check=False)
