"""Repair without training: redraw only the faulty characters' part of a latent."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from common.places import Box, Placed
from common.seeds import seed_for
from poca.policy.cells import Cells
from poca.policy.rollout import Policy, Request

MARGIN = 0.04  # of a box's height, on each side
Judge = Callable[[Tensor, list], Sequence[Placed]]


class Drawn(NamedTuple):
    request: Request
    latent: Tensor
    image: Tensor
    placed: Placed


def judged(
    policy: Policy, judge: Judge, requests: Sequence[Request], latents: Tensor
) -> list[Drawn]:
    images = policy.decode(requests, latents).nan_to_num()
    scores = judge(images, [request.prompt for request in requests])
    return list(map(Drawn, requests, latents, images.cpu(), scores))


def repair(policy: Policy, judge: Judge, pictures: Sequence[Drawn], rounds: int) -> list[Drawn]:
    """Of one size. A round is kept only if it scores higher, and a picture that passes is done."""
    pictures = list(pictures)
    for number in range(rounds):
        rows = [row for row, picture in enumerate(pictures) if not picture.placed.passed]
        if not rows:
            break
        old = [pictures[row] for row in rows]
        requests = [
            x.request._replace(path_seed=seed_for(x.request.start_seed, number)) for x in old
        ]
        latents = torch.stack([picture.latent for picture in old])
        masks = [
            _mask(x, [*(p.box for p in x.placed.places if p.is_faulty), *x.placed.unwanted])
            for x in old
        ]
        new = judged(policy, judge, requests, policy.redraw(requests, latents, torch.stack(masks)))
        # Of several glyphs, some come out worse. Taking only the others costs no pass.
        blends = [
            torch.lerp(b.latent, a.latent, _mask(a, _worse(a, b)))
            for a, b in zip(old, new, strict=True)
        ]
        mixed = judged(policy, judge, requests, torch.stack(blends))
        for row, *options in zip(rows, old, new, mixed, strict=True):
            pictures[row] = max(options, key=lambda option: option.placed)
    return pictures


def _worse(old: Drawn, new: Drawn) -> list[Box | None]:
    pairs = zip(old.placed.places, new.placed.places, strict=True)
    return [before.box for before, now in pairs if now.score < before.score]


def _mask(picture: Drawn, boxes: Sequence[Box | None]) -> Tensor:
    """Whole cells, since half of a stroke from each of two glyphs is neither."""
    cells = Cells(picture.latent.shape, *picture.image.shape[:0:-1])
    wider = [box and _wider(box) for box in boxes]
    return (cells.cover(wider) > 0.25).to(picture.latent)


def _wider(box: Box) -> Box:
    left, top, right, bottom = box
    margin = MARGIN * min(bottom - top, right - left)
    return left - margin, top - margin, right + margin, bottom + margin
