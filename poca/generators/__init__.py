"""The seam between the training loop and an image generator."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from common.text.prompts import Prompt

Conditions = dict[str, Tensor]  # each with one row per sample


@dataclass(frozen=True)
class Loading:
    prompts: Sequence[Prompt]  # all that will ever be encoded
    cache: Path  # a folder for their encodings, which all ranks see
    device: torch.device
    dtype: torch.dtype
    network_device: torch.device | None = None  # the CPU, if the caller will shard the network


class Generator(Protocol):
    """Making one must be cheap: weights are read in `load`, after all input has been checked.

    Two more methods are optional. `sized(width, height)` gives a view that shares what is loaded
    so far, and draws at that size. `sources()` lists the base model's files, so that stored results
    notice when they change.
    """

    component: ClassVar[str]  # the network's name in its diffusers pipeline, or "" if it has none

    def prepare(self, prompt: Prompt) -> Prompt:
        """Refuse a prompt with an InputError, or return it with the polygons that will be used."""

    def load(self, loading: Loading) -> Any:
        """The diffusers model to adapt, on `network_device` if given. The rest is on `device`."""

    def lora_targets(self) -> list[str]:
        """Ends of module names."""

    def latent_shape(self) -> tuple[int, ...]: ...

    def schedule(self, steps: int) -> Tensor:
        """[steps + 1] falling levels σ, where a latent is (1 − σ)·picture + σ·noise."""

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        """Called again and again with the same prompts, so cache what is costly."""

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        """The velocity, noise − picture, at the levels `sigma` [N], in one pass of the network."""

    def decode(self, latents: Tensor) -> Tensor:
        """Pictures [N, 3, H, W] in [0, 1]. Gradients may be asked of it."""
