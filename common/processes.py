"""This process among the others."""

import os


def is_first_process() -> bool:
    """Also answers before the processes have joined, from what launchers put in the environment."""
    if rank := os.getenv("RANK"):  # torchrun
        return int(rank) == 0
    return not any(
        int(os.getenv(name, "0")) for name in ("SLURM_PROCID", "NODE_RANK", "LOCAL_RANK")
    )
