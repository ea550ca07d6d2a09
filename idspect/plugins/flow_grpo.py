"""For Flow-GRPO's table of rewards, where this package is installed. Else see the client."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from idspect.judge.inspector import Inspector
from idspect.plugins import targets_of


def idspect_score(device: str | torch.device = "cpu", **settings: Any) -> Callable:
    """`settings` are the Inspector's."""
    inspector = Inspector(device=str(device), **settings)

    def score(
        images: Any, prompts: Sequence[str], metadata: Any = None, targets: Any = None
    ) -> tuple[list[float], dict]:
        return inspector.score(list(images), targets or targets_of(prompts, metadata)), {}

    return score
