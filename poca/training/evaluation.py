"""Held-out evaluation, always from the same noise."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import TypeVar

import torch
from torch import Tensor

from common.seeds import seed_for
from common.text.characters import ned
from common.text.prompts import Prompt
from common.training.ranks import map_shared
from poca.policy.rollout import Denoising, Policy, Request
from poca.rewards import Reward, judged_by, score
from poca.rewards.ocr import OcrReward

Result = TypeVar("Result")


def fixed_requests(prompts: Sequence[Prompt], seed: int = 0) -> list[Request]:
    return [Request(prompt, seed_for("fixed", seed, n)) for n, prompt in enumerate(prompts)]


def map_pictures(
    look: Callable[[Tensor, list[Prompt]], list[Result]],
    policy: Policy,
    requests: Sequence[Request],
    denoising: Denoising,
    batch_size: int,
) -> list[Result]:
    """Draw the requests, on all ranks, and give what `look` makes of each picture."""

    def work(batch: Sequence[Request]) -> list[Result]:
        return look(policy.pictures(batch, denoising), [request.prompt for request in batch])

    return map_shared(work, requests, batch_size, lambda request: request.prompt.size)


def evaluate(
    policy: Policy,
    prompts: Sequence[Prompt],
    ocr: OcrReward,
    measures: Mapping[str, Reward],
    batch_size: int,
) -> tuple[dict[str, float], dict[str, float]]:
    """Sen.ACC and NED over all target lines, and each measure's mean over the pictures.

    Also the standard deviation of each measure.
    """

    def judge(images: Tensor, batch: list[Prompt]) -> list[tuple[list[float], list[float]]]:
        neds: list[list[float]] = [[] for _ in batch]
        rows = [row for row, prompt in enumerate(batch) if prompt.text]
        own = [batch[row] for row in rows]
        readings = ocr.read_regions(images[rows].nan_to_num(), own) if own else []
        for row, lines in zip(rows, readings, strict=True):
            neds[row] = list(map(ned, lines, batch[row].text))
        return list(zip(neds, score(measures, images, batch).tolist(), strict=True))

    results = map_pictures(judge, policy, fixed_requests(prompts), policy.evaluation, batch_size)
    means, spreads = {}, {}
    if line_neds := [value for neds, _ in results for value in neds]:
        means = {"sen_acc": fmean(value == 1 for value in line_neds), "ned": fmean(line_neds)}
    scores, judged = torch.tensor([row for _, row in results]), judged_by(measures, prompts)
    bare = torch.tensor([not prompt.text for prompt in prompts])
    for column, name in enumerate(measures):
        kinds = {name: judged[:, column], f"{name}_no_text": judged[:, column] & bare}
        for key, chosen in kinds.items():
            if chosen.any():
                values = scores[chosen, column]
                values = values[values.isfinite()]  # a judge's call may have failed
                means[key] = float(values.mean())
                spreads[key] = float((values - means[key]).square().mean().sqrt())
    return means, spreads
