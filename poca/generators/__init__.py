"""The seam between the training loop and an image generator."""

from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor

from common.prompts import Prompt

Conditions = dict[str, Tensor]  # each with one row per sample


class Generator(Protocol):
    """Making one must be cheap: weights are read in `load`, after all input has been checked."""

    def prepare(self, prompt: Prompt) -> Prompt:
        """Refuse a prompt with an InputError, or return it with the polygons that will be used."""

    def load(self) -> Any:
        """The network to adapt: a diffusers model that takes peft adapters."""

    def lora_targets(self) -> str | list[str]:
        """Module names or a pattern, as peft takes them."""

    def latent_shape(self) -> tuple[int, ...]: ...

    def schedule(self, steps: int) -> Tensor:
        """[steps + 1] noise levels, falling to 0."""

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        """Called again and again with the same prompts, so cache what is costly."""

    def predict(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        """The velocity, noise minus picture, at the levels `sigma` [N]."""

    def decode(self, latents: Tensor) -> Tensor:
        """Pictures [N, 3, H, W] in [0, 1]."""
