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
from poca.generators.checkpoints import load_model, part_files
from poca.generators.signs.layout import draw_glyphs, lay_out
from poca.generators.signs.style import Style
from poca.generators.sizes import AnySize

SHIPPED = Path(__file__).parent / "weights"
FIRST_STAGE = "one_face"  # a folder inside the second stage's


@dataclass
class SignGenerator(AnySize):
    component: ClassVar[str] = ""

    path: str | None = None  # a folder from `make pretrain-generator`; null is the shipped one
    size: int = 160  # stands in for a null width, and its half for a null height
    hint: float = 12  # pixels per em of the glyph hint; the fewer, the more strokes go wrong
    # Blends the weights of the two pretraining stages: 0 knows one typeface, and 1 knows three.
    variety: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(self, 4, 16, "hint")
        require_between(self, 0, 1, "variety")
        self.folder = Path(self.path or SHIPPED)
        self._stages = [self.folder, self.folder / FIRST_STAGE][: 1 + (self.variety < 1)]
        for folder in self._stages:
            require((folder / "config.json").is_file(), f"path: {folder} has no config.json")

    @property
    def picture_size(self) -> tuple[int, int]:
        return super().picture_size[0], self.size // 2 if self.height is None else self.height

    def check_size(self, width: int, height: int) -> None:
        require(
            128 <= width <= 2048 and 64 <= height <= 2048 and width % 16 == height % 8 == 0,
            "the width must be a multiple of 16 from 128 to 2048, and the height a multiple of 8 "
            f"from 64 to 2048, not {width}×{height}",
        )

    def prepare(self, prompt: Prompt) -> Prompt:
        lines = lay_out(prompt.text, *self.sized_for(prompt).picture_size)
        return replace(prompt, polygons=tuple(line.polygon() for line in lines) or None)

    def sources(self) -> list[Path]:
        return [path for folder in self._stages for path in part_files(folder)]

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
        device = loading.network_device or loading.device
        return self.network.to(device=device, memory_format=torch.channels_last)

    def lora_targets(self) -> list[str]:
        return ["patch_in", "conv_in", "modulation", "conv_out", "down", "up", "patch_out"]

    def latent_shape(self) -> tuple[int, ...]:
        return 3, *self.picture_size[::-1]

    def schedule(self, steps: int) -> Tensor:
        from poca.generators.signs.network import shifted

        return shifted(torch.linspace(1, 0, steps + 1))

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        return default_collate(
            [_conditions(p, *p.size or self.picture_size, self.hint) for p in prompts]
        )

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        require(guidance == 1, "the sign generator was not trained for guidance; leave it at 1")
        clean = self.network(latents, sigma, **conditions)
        return (latents - clean.float()) / sigma[:, None, None, None]

    def decode(self, latents: Tensor) -> Tensor:
        return (latents / 2 + 0.5).clamp(0, 1)


@lru_cache(maxsize=64)
def _conditions(prompt: Prompt, width: int, height: int, resolution: float) -> Conditions:
    _, hint = draw_glyphs(lay_out(prompt.text, width, height), width, resolution, height)
    style = Style.from_prompt(prompt.prompt, prompt.negative_prompt or "")
    return {
        "hint": torch.from_numpy(hint)[None],
        "hint_resolution": torch.tensor(float(resolution)),
        "style": torch.tensor(style.indices()),
    }
