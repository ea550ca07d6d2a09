"""The seam between the training loop and a reward."""

from collections.abc import Mapping, Sequence
from traceback import extract_tb
from typing import Protocol

import torch
from torch import Tensor

from common.errors import InputError, require
from common.text.prompts import Prompt


class Reward(Protocol):
    """May also have `load(prompts, device)`, which is called once before any scoring."""

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> Sequence[float] | Tensor:
        """One score for each picture of [N, 3, H, W] in [0, 1], whatever else is in the batch."""


def score(rewards: Mapping[str, Reward], images: Tensor, prompts: Sequence[Prompt]) -> Tensor:
    """[N, rewards], on the CPU."""
    columns = []
    for name, reward in rewards.items():
        try:
            column = torch.as_tensor(reward(images, prompts), dtype=torch.float32).cpu()
        except Exception as error:
            place = extract_tb(error.__traceback__)[-1]
            cause = f"{error!r} in {place.filename}, line {place.lineno}"
            raise InputError(f"the reward {name} failed: {cause}") from error
        require(
            column.shape == (len(prompts),),
            f"the reward {name} gave shape {list(column.shape)} for {len(prompts)} pictures",
        )
        columns.append(column)
    return torch.stack(columns, dim=1) if columns else torch.empty(len(prompts), 0)
