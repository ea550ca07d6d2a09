"""The embedded generator, behind the Generator seam."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils.data import default_collate

from common.errors import require, require_between
from common.io.files import check_format
from common.text.prompts import Prompt
from poca.generators import Conditions, Loading
from poca.generators.checkpoints import load_model
from poca.generators.signs.layout import draw_glyphs, lay_out
from poca.generators.signs.style import Style

SHIPPED = Path(__file__).parent / "weights"
FIRST_STAGE = "one_face"  # a folder inside the second stage's


@dataclass
class SignGenerator:
    component: ClassVar[str] = ""

    path: str | None = None  # a folder from `make pretrain-generator`; null is the shipped one
    size: int = 160  # the picture's width, and twice its height
    hint: float = 12  # pixels per em of the glyph hint; the fewer, the more strokes go wrong
    # Blends the weights of the two pretraining stages: 0 knows one typeface, and 1 knows three.
    variety: float = 1

    def __post_init__(self) -> None:
        require_between(self, 128, 2048, "size")
        require(self.size % 16 == 0, f"size must be a multiple of 16, not {self.size}")
        require_between(self, 4, 16, "hint")
        require_between(self, 0, 1, "variety")
        self.folder = Path(self.path or SHIPPED)
        for folder in [self.folder, self.folder / FIRST_STAGE][: 1 + (self.variety < 1)]:
            require((folder / "config.json").is_file(), f"path: {folder} has no config.json")

    @property
    def height(self) -> int:
        return self.size // 2

    def prepare(self, prompt: Prompt) -> Prompt:
        lines = lay_out(prompt.text, self.size)
        return replace(prompt, polygons=tuple(line.polygon() for line in lines))

    def load(self, loading: Loading) -> Any:
        from poca.generators.signs.network import SignNetwork

        folder = self.folder
        config = SignNetwork.load_config(folder)
        require(config.get("_class_name") == "SignNetwork", f"{folder} is not a sign generator")
        check_format(config.get("format"), folder)
        self.network = load_model(SignNetwork, folder, torch.float32)
        if self.variety < 1:
            first = load_model(SignNetwork, folder / FIRST_STAGE, torch.float32)
            for ours, earlier in zip(self.network.parameters(), first.parameters(), strict=True):
                ours.lerp_(earlier, 1 - self.variety)
        return self.network.to(memory_format=torch.channels_last)

    def lora_targets(self) -> list[str]:
        return ["patch_in", "conv_in", "modulation", "conv_out", "down", "up", "patch_out"]

    def latent_shape(self) -> tuple[int, ...]:
        return 3, self.height, self.size

    def schedule(self, steps: int) -> Tensor:
        from poca.generators.signs.network import shifted

        return shifted(torch.linspace(1, 0, steps + 1))

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        return default_collate([_conditions(prompt, self.size, self.hint) for prompt in prompts])

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        require(guidance == 1, "the sign generator was not trained for guidance; leave it at 1")
        clean = self.network(latents, sigma, **conditions)
        return (latents - clean.float()) / sigma[:, None, None, None]

    def decode(self, latents: Tensor) -> Tensor:
        return (latents / 2 + 0.5).clamp(0, 1)


@lru_cache(maxsize=64)
def _conditions(prompt: Prompt, size: int, resolution: float) -> Conditions:
    _, hint = draw_glyphs(lay_out(prompt.text, size), size, resolution)
    return {
        "hint": torch.from_numpy(hint)[None],
        "hint_resolution": torch.tensor(float(resolution)),
        "style": torch.tensor(Style.from_prompt(prompt.prompt).indices()),
    }
