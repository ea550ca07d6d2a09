"""Held-out evaluation, always from the same noise."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import torch

from common.seeds import seed_for
from common.text.characters import ned
from common.text.prompts import Prompt
from common.training.ranks import map_shared
from poca.policy.rollout import Policy, Request
from poca.rewards import Reward, score
from poca.rewards.ocr import OcrReward


def fixed_requests(prompts: Sequence[Prompt], seed: int = 0) -> list[Request]:
    return [Request(prompt, seed_for("fixed", seed, n)) for n, prompt in enumerate(prompts)]


def evaluate(
    policy: Policy,
    prompts: Sequence[Prompt],
    ocr: OcrReward,
    measures: Mapping[str, Reward],
    batch_size: int,
) -> dict[str, float]:
    """Sen.ACC and NED over all target lines, and each measure's mean over the pictures."""

    def judge(requests: Sequence[Request]) -> list[tuple[list[float], list[float]]]:
        images = policy.pictures(requests, policy.evaluation)
        batch = [request.prompt for request in requests]
        readings = zip(ocr.read_regions(images, batch), batch, strict=True)
        neds = [list(map(ned, lines, prompt.text)) for lines, prompt in readings]
        return list(zip(neds, score(measures, images, batch).tolist(), strict=True))

    results = map_shared(judge, fixed_requests(prompts), batch_size)
    line_neds = [value for neds, _ in results for value in neds]
    means = torch.tensor([scores for _, scores in results]).mean(0).tolist()
    return {
        "sen_acc": fmean(value == 1 for value in line_neds),
        "ned": fmean(line_neds),
        **dict(zip(measures, means, strict=True)),
    }
