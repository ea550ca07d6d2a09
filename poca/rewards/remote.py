"""Rewards that a server works out. The pictures of a failed call get NaN."""

import json
import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor

from common.batches import batched
from common.console import warn
from common.errors import require, require_positive
from common.io.endpoint import CallFailed, Endpoint, Server, as_base64, json_value
from common.ocr.pictures import to_pil
from common.text.prompts import Prompt

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass
class ServerReward(Server):
    """Flow-Factory's protocol, which `idspect serve` speaks too."""

    may_change: ClassVar[tuple[str, ...]] = *Server.may_change, "batch_size"

    key_from: str = "POCA_SERVER_KEY"  # not the key of a paid endpoint
    batch_size: int = 16  # pictures in a call
    needs_text: bool = True  # false also sends the pictures of prompts without text

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "batch_size")

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        self.require_reachable("/health")

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        return _call_all(self, self._compute, images, prompts, self.batch_size)

    def _compute(self, pictures: list[Image.Image], prompt: Prompt) -> list[float]:
        count = len(pictures)
        request = {
            "prompt": [prompt.prompt] * count,
            "image": list(map(as_base64, pictures)),
            "text": [prompt.text] * count,
            "extra": {"metadata": [dict(prompt.metadata)] * count},
        }
        answer = self.post("/compute", request)
        rewards = answer.get("rewards") if isinstance(answer, dict) else None
        if not isinstance(rewards, list) or len(rewards) != count or answer.get("error"):
            raise CallFailed(f"the answer is not {count} `rewards`: {str(answer)[:200]}")
        return list(map(_finite, rewards))


@dataclass
class RubricReward(Endpoint):
    """A vision-language model's mark, scaled to [0, 1]."""

    rubric: str = ""  # may name {prompt}, {text} and any other column of the prompt file
    scale: list[float] = field(default_factory=lambda: [0, 10])  # the worst mark and the best

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rubric.strip(), "rubric: say what the model should mark")
        require(
            len(self.scale) == 2 and 0 < abs(self.scale[1] - self.scale[0]) < math.inf,
            "scale must be the worst mark and the best, such as [0, 10]",
        )

    @property
    def needs_text(self) -> bool:
        return "{text}" in self.rubric.lower()

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        for prompt in prompts:
            self.instruction(prompt)
        self.require_reachable("/models")

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        return _call_all(self, self._mark, images, prompts, batch_size=1)

    def instruction(self, prompt: Prompt) -> str:
        text = json.dumps(prompt.text, ensure_ascii=False)
        values = {**prompt.metadata, "prompt": prompt.prompt, "text": text}

        def fill(placeholder: re.Match) -> str:
            name = placeholder[1].lower()
            lacking = f"the rubric names {placeholder[0]}, which the row of {prompt.prompt!r} lacks"
            require(name in values, lacking)
            return str(values[name])

        worst, best = self.scale
        form = f'Answer in JSON: {{"score": a number from {worst:g} (worst) to {best:g} (best)}}'
        return f"{_PLACEHOLDER.sub(fill, self.rubric)}\n{form}"

    def _mark(self, pictures: list[Image.Image], prompt: Prompt) -> list[float]:
        answer = self.ask(pictures[0], self.instruction(prompt)).strip()
        mark = _finite(answer if _NUMBER.fullmatch(answer) else json_value(answer, "score"))
        worst, best = self.scale
        if not 0 <= (reward := (mark - worst) / (best - worst)) <= 1:
            raise CallFailed(f"the mark {mark:g} is outside the scale {self.scale}")
        return [reward]


def _finite(value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise CallFailed(f"the score {str(value)[:50]} is no finite number")


def _call_all(
    server: Server,
    call: Callable[[list[Image.Image], Prompt], list[float]],
    images: Tensor,
    prompts: Sequence[Prompt],
    batch_size: int,
) -> list[float]:
    """A call has the pictures of one prompt, so that its failure costs no other group."""
    runs = (list(rows) for _, rows in groupby(range(len(prompts)), prompts.__getitem__))
    calls = [batch for rows in runs for batch in batched(rows, batch_size)]
    failures = []

    def scores(rows: Sequence[int]) -> list[float]:
        try:
            return call([to_pil(images[row]) for row in rows], prompts[rows[0]])
        except CallFailed as error:
            failures.append(error)
            return [math.nan] * len(rows)

    with ThreadPoolExecutor(server.parallel) as pool:
        rewards = [reward for batch in pool.map(scores, calls) for reward in batch]
    if failures:
        warn(f"{len(failures)} of {len(calls)} calls to {server.url} failed: {failures[0]}")
    return rewards
