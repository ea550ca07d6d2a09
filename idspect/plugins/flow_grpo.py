"""For Flow-GRPO's table of rewards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from idspect.judge.inspector import Inspector
from idspect.plugins import targets_of


def idspect_score(device: str | torch.device = "cpu", **settings: Any) -> Callable:
    """`settings` are the Inspector's."""
    inspector = Inspector(device=str(device), **settings)

    def score(
        images: Any, prompts: Sequence[str], metadata: Any = None, targets: Any = None
    ) -> tuple[list[float], dict]:
        if isinstance(images, np.ndarray):  # its rewards also take uint8 [N, H, W, 3]
            images = list(map(Image.fromarray, images))
        return inspector.score(images, targets or targets_of(prompts, metadata)), {}

    return score
