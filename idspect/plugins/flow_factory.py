"""For Flow-Factory's `reward_model`. Importing this needs Flow-Factory."""

from dataclasses import fields
from typing import Any

import torch
from flow_factory.rewards.abc import PointwiseRewardModel, RewardModelOutput

from idspect.judge.inspector import Inspector
from idspect.plugins import targets_of


class IDSpectReward(PointwiseRewardModel):
    """The Inspector's settings go beside `reward_model` in the YAML."""

    required_fields = ("prompt", "image")

    def __init__(self, config: Any, accelerator: Any) -> None:
        super().__init__(config, accelerator)
        names = [field.name for field in fields(Inspector)]
        settings = {name: value for name, value in config.extra_kwargs.items() if name in names}
        self.inspector = Inspector(**settings, device=str(self.device))

    def __call__(self, prompt: list[str], image: list[Any]) -> RewardModelOutput:
        return RewardModelOutput(torch.tensor(self.inspector.score(image, targets_of(prompt))))
