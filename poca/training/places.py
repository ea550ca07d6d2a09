"""Teaching by the glyph: an advantage that varies over the latent, and a reward's own gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.errors import StepFailed
from common.places import Box, Patch, Placed, around
from common.seeds import seed_for
from poca.objectives import MAX_ADVANTAGE, mean_square
from poca.pareto import ROUNDING, standardized
from poca.policy.cells import Cells
from poca.policy.rollout import Trajectory

MARGIN = 0.12  # of a patch's height; strokes and their glow reach beyond it
UNWANTED = -1.0  # in deviations, for what should not be there
Loss = tuple[Tensor, dict[str, Tensor]]


def as_placed(score: float) -> Placed:
    if not isinstance(score, Placed):
        raise StepFailed(
            "gradient.reward does not say where its text is; "
            "the Inspector does so only with matching=graded and a semantic_weight below 1"
        )
    return score


def local_advantage(
    rows: Sequence[Sequence[float]], member: int, leverage: Tensor, cells: Cells
) -> Tensor:
    """What to add to a picture's advantage, from its group's rewards [G][K] and `leverage` [K]."""
    total = cells.cover([])
    for column, factor in zip(zip(*rows, strict=True), leverage.tolist(), strict=True):
        group = [score for score in column if isinstance(score, Placed) and score.places]
        if len(group) == len(column):
            total += factor * local_scores(group, member, cells)
    return total


def local_scores(group: Sequence[Placed], member: int, cells: Cells) -> Tensor:
    """One picture's map, less its standardised reward, which the map takes the place of.

    A place's score is compared with the same place's in the group, over the spread of all places.
    """
    if len({len(placed.places) for placed in group}) > 1:
        raise StepFailed("credit_by_place: a reward gave unlike numbers of places for one prompt")
    scores = torch.tensor([[x.score for x in placed.places] for placed in group]).double()
    gaps, own = scores - scores.mean(0), group[member]
    spread = gaps.square().mean().sqrt()
    relative = torch.where(spread > ROUNDING * scores.abs().max(), gaps[member] / spread, 0)
    values = [value * x.weight for value, x in zip(relative.tolist(), own.places, strict=True)]
    boxes = [*(place.box for place in own.places), *own.unwanted]
    whole = standardized(torch.tensor(group)[:, None])[member, 0]
    return cells.paint(boxes, values + [UNWANTED] * len(own.unwanted)) - float(whole)


def advantage_maps(samples: Sequence[Trajectory], advantage: Tensor) -> Tensor:
    """[N, ...], to fit the latents."""
    maps = [
        sample.cells.cover([]) if sample.local_advantage is None else sample.local_advantage
        for sample in samples
    ]
    return torch.stack(maps).to(advantage) + advantage.view(-1, *[1] * maps[0].ndim)


def mapped_loss(loss: Callable[[Tensor, Tensor], Loss], velocity: Tensor, maps: Tensor) -> Loss:
    """Any objective's `loss(velocity, advantage [N])`, with an advantage for each element.

    Objectives are linear in the advantage on either side of 0. So an element's gradient is a
    mixture of those that it gets at the advantages −1, 0 and 1.
    """
    maps, fixed = maps.clamp(-MAX_ADVANTAGE, MAX_ADVANTAGE), velocity.detach()
    shares = (-maps).clamp(min=0), 1 - maps.abs(), maps.clamp(min=0)
    results = [
        loss(fixed + (velocity - fixed) * share, maps.new_full((len(maps),), advantage))
        for advantage, share in zip((-1, 0, 1), shares, strict=True)
    ]
    return torch.stack([value for value, _ in results]).sum(0), results[-1][1]


def judges_loss(
    reward: Any, generator: Any, samples: Sequence[Trajectory], clean: Tensor, index: int
) -> Tensor:
    """[N]. The finished picture is judged, and its gradient goes to the step's `clean` guess."""
    images, patches, seeds, rows = [], [], [], []
    for row, (sample, guess) in enumerate(zip(samples, clean, strict=True)):
        own = sample.placed.patches if sample.placed is not None else ()
        if text := around(list(map(_box, own))):
            latent = sample.final + guess - guess.detach()
            image, corner = sample.cells.decode_around(generator, latent, text)
            images.append(image)
            patches.append([Patch(patch.mesh - corner, patch.text) for patch in own])
            seeds.append(seed_for(sample.request.path_seed, "looks", index))
            rows.append(row)
    losses = clean.new_zeros(len(samples))
    if not rows:
        return losses
    return losses.index_add(0, losses.new_tensor(rows).long(), reward.loss(images, patches, seeds))


def change_outside_text(samples: Sequence[Trajectory], change: Tensor) -> Tensor:
    """[N]: the mean square of `change`, counting only where no text is."""
    covers = [
        sample.cells.cover(
            [_box(x) for x in sample.placed.patches] if sample.placed is not None else []
        )
        for sample in samples
    ]
    return mean_square(change * (1 - torch.stack(covers).to(change.device)))


def _box(patch: Patch) -> Box:
    points = patch.mesh.reshape(-1, 2)
    margin = MARGIN * np.ptp(points, axis=0).min()
    left, top, right, bottom = np.r_[points.min(0) - margin, points.max(0) + margin].tolist()
    return left, top, right, bottom
