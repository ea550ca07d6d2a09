"""The seam between the training loop and a reward."""

from collections.abc import Mapping, Sequence
from traceback import extract_tb
from typing import Protocol

import torch
from torch import Tensor

from common.errors import StepFailed
from common.places import Placed
from common.text.prompts import Prompt


class Reward(Protocol):
    """It may also have:

    - `load(prompts, device)`, which is called once before any scoring;
    - `needs_text = True`, to be spared the prompts without text;
    - `explain(images, prompts)`, giving each target character with its box and status;
    - `may_change`, the names of its settings that may differ when a run resumes;
    - `sources()`, the files that decide its scores, in place of the weights that it names;
    - `loss(images, patches, seeds)`, a differentiable loss [N] on the patches that it placed.

    Its numbers may be `common.places.Placed`.
    """

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> Sequence[float] | Tensor:
        """One score for each picture of [N, 3, H, W] in [0, 1], whatever else is in the batch."""


def needs_text(reward: object) -> bool:
    return getattr(reward, "needs_text", False)


def judged_by(rewards: Mapping[str, Reward], prompts: Sequence[Prompt]) -> Tensor:
    """The mask [N, rewards] of the rewards that apply to each prompt."""
    rows = [[not needs_text(x) or bool(p.text) for x in rewards.values()] for p in prompts]
    return torch.tensor(rows, dtype=torch.bool)


def score(rewards: Mapping[str, Reward], images: Tensor, prompts: Sequence[Prompt]) -> Tensor:
    """[N, rewards], on the CPU."""
    return torch.tensor(score_rows(rewards, images, prompts)).view(len(prompts), len(rewards))


def score_rows(
    rewards: Mapping[str, Reward], images: Tensor, prompts: Sequence[Prompt]
) -> list[list[float]]:
    """Each picture's rewards. One that does not apply is 0, and so is flat in its group.

    A picture that is not finite, as a diverged model draws, gets NaN.
    """
    judged, is_finite = judged_by(rewards, prompts), images.isfinite().flatten(1).all(1).cpu()
    scores = torch.where(is_finite[:, None], torch.zeros(judged.shape), torch.nan).tolist()
    for column, (name, reward) in enumerate(rewards.items()):
        if rows := (judged[:, column] & is_finite).nonzero().flatten().tolist():
            chosen = images if len(rows) == len(prompts) else images[rows]
            values = _call(name, reward, chosen, [prompts[row] for row in rows])
            for row, value in zip(rows, values, strict=True):
                scores[row][column] = value
    return scores


def _call(name: str, reward: Reward, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
    try:
        given = reward(images, prompts)
        values = torch.as_tensor(given, dtype=torch.float32).cpu()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        place = extract_tb(error.__traceback__)[-1]
        cause = f"{error!r} in {place.filename}, line {place.lineno}"
        raise StepFailed(f"the reward {name} failed: {cause}") from error
    if values.shape != (len(prompts),):
        shape = list(values.shape)
        raise StepFailed(f"the reward {name} gave shape {shape} for {len(prompts)} pictures")
    return [x if isinstance(x, Placed) else y for x, y in zip(given, values.tolist(), strict=True)]
