"""The embedded generator, behind the Generator seam."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

from common.errors import require, require_between
from common.files import check_format
from common.prompts import Prompt
from poca.generators import Conditions
from poca.generators.signs.layout import draw_glyphs, lay_out
from poca.generators.signs.style import Style

SHIPPED = Path(__file__).parent / "weights"


@dataclass
class SignGenerator:
    path: str | None = None  # a folder from `make pretrain-generator`; null is the shipped one
    size: int = 160  # the picture's width, and twice its height
    hint: float = 7  # pixels per em of the glyph hint; the fewer, the more strokes go wrong

    def __post_init__(self) -> None:
        require_between(self, 128, 2048, "size")
        require(self.size % 16 == 0, f"size must be a multiple of 16, not {self.size}")
        require_between(self, 4, 16, "hint")
        for name in ("config.json", "diffusion_pytorch_model.safetensors"):
            require(
                (Path(self.path or SHIPPED) / name).is_file(), f"path: {self.path} has no {name}"
            )

    def prepare(self, prompt: Prompt) -> Prompt:
        lines = lay_out(prompt.text, self.size)
        return replace(prompt, polygons=tuple(line.polygon() for line in lines))

    def load(self) -> Any:
        from poca.generators.signs.network import SignNetwork

        folder = Path(self.path or SHIPPED)
        config = SignNetwork.load_config(folder)
        require(config.get("_class_name") == "SignNetwork", f"{folder} is not a sign generator")
        check_format(config.get("format"), folder)
        self.network = SignNetwork.from_pretrained(folder, torch_dtype=torch.float32)
        return self.network.to(memory_format=torch.channels_last)

    def lora_targets(self) -> str:
        return r".*\.(conv_in|conv_out|modulation)|patch_in|down|up|patch_out"

    def latent_shape(self) -> tuple[int, ...]:
        return 3, self.size // 2, self.size

    def schedule(self, steps: int) -> Tensor:
        from poca.generators.signs.network import shifted

        return shifted(torch.linspace(1, 0, steps + 1))

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        return default_collate([_conditions(prompt, self.size, self.hint) for prompt in prompts])

    def predict(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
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
