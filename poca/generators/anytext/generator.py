"""AnyText v1.1: Stable Diffusion 1.5 with a frozen ControlNet. The LoRA is on the U-Net."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from common.errors import require
from common.io.hub import check_source, model_folder
from common.text.fonts import Face, default_face
from common.text.prompts import Prompt
from poca.generators import Conditions, Loading
from poca.generators.anytext import conditions as drawn
from poca.generators.sd15 import StableDiffusion

MAX_LINES, MAX_CHARACTERS = 20, 20


@dataclass
class AnyText(StableDiffusion):
    size_step: ClassVar[int] = 64

    path: str = "tolgacangoz/anytext"  # or the authors' anytext_v1.1.ckpt
    controlnet: str = "tolgacangoz/anytext-controlnet"  # the .ckpt has its own
    font: str | None = None  # AnyText was trained with Arial Unicode MS; null is Noto Sans
    suffix: str = ", best quality, extremely detailed"
    negative_prompt: str = (
        "longbody, lowres, bad anatomy, bad hands, missing fingers, extra digit, fewer digits, "
        "cropped, worst quality, low quality, watermark"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_source(self.controlnet)
        require(not self.font or Path(self.font).is_file(), f"font: no such file: {self.font}")
        self.face = Face(Path(self.font)) if self.font else default_face()

    def prepare(self, prompt: Prompt) -> Prompt:
        require(len(prompt.text) <= MAX_LINES, f"AnyText writes at most {MAX_LINES} lines")
        for line in prompt.text:
            require(len(line) <= MAX_CHARACTERS, f"“{line}” is over {MAX_CHARACTERS} characters")
            self.face.check_covers(line)
        polygons = prompt.polygons or drawn.default_polygons(prompt.text, self.face, self.size)
        for line, polygon in zip(prompt.text, polygons, strict=True):
            require(
                drawn.position_map(polygon, self.size).sum() >= 16,
                f"the polygon of “{line}” is too small, or outside the {self.size}-pixel picture",
            )
        return replace(prompt, polygons=polygons)

    def open(self) -> None:
        from diffusers import DDIMScheduler
        from huggingface_hub import snapshot_download

        from poca.generators.anytext import checkpoints

        if Path(self.path).is_file():
            self._models = checkpoints.from_original(Path(self.path))
        else:
            download = partial(snapshot_download, ignore_patterns=["*.bin", "*.ckpt"])
            folders = (model_folder(source, download) for source in (self.path, self.controlnet))
            self._models = checkpoints.from_folders(*folders)
        self.scheduler = DDIMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            set_alpha_to_one=False,
            steps_offset=1,
        )

    def load_encoder(self) -> Any:
        return self._models.prompt_encoder.to(self.loading.device)

    def load_denoiser(self) -> tuple[Any, Any]:
        unet, vae, self._controlnet, self._hint_encoder, _ = self._models
        del self._models  # and with them the prompt encoder
        self._hint_encoder.to(self.loading.device)
        for model in (unet, self._controlnet):
            torch.nn.Module.to(model, self.loading.dtype)  # diffusers' own `to` warns needlessly
        self._controlnet.to(self.loading.device)
        return unet, vae

    @torch.no_grad()
    def load(self, loading: Loading) -> Any:
        network = super().load(loading)
        # With nothing to edit, the masked picture is mid grey, whose latent is not zero.
        grey = torch.zeros(1, 3, self.size, self.size, device=loading.device)
        latent = self.vae.encode(grey).latent_dist.sample(torch.Generator().manual_seed(0))
        self._masked_latents = latent * self.vae.config.scaling_factor
        self.hint = lru_cache(maxsize=64)(self._hint)
        return network

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        if not prompt.text:  # the negative prompt
            text = encoder(prompt.prompt, None)
        else:
            lines = np.stack([drawn.line_picture(line, self.face) for line in prompt.text])
            caption = drawn.caption(prompt) + self.suffix
            text = encoder(caption, torch.from_numpy(lines).to(self.loading.device))
        return {"text": text}

    @torch.no_grad()
    def _hint(self, prompt: Prompt) -> Tensor:
        lines = list(zip(prompt.text, prompt.polygons or (), strict=True))
        glyphs = sum(drawn.glyph_map(*line, self.face, self.size) for line in lines)
        positions = sum(drawn.position_map(polygon, self.size) for _, polygon in lines)
        maps = (
            torch.tensor(m, device=self.loading.device)[None, None] for m in (glyphs, positions)
        )
        return self._hint_encoder(*maps, self._masked_latents)

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        conditions = super().encode(prompts) | {"hint": torch.cat(list(map(self.hint, prompts)))}
        return {name: rows.to(self.loading.dtype) for name, rows in conditions.items()}

    def stack(self, rows: list[Tensor]) -> Tensor:
        """Attention is the same over a repeated context, so unequal ones need no mask."""
        length = math.lcm(*map(len, rows))
        return torch.stack([row.repeat(length // len(row), 1) for row in rows])

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        inputs = latents, self.timestep(sigma), conditions["text"]
        down, middle = self._controlnet(*inputs, conditions["hint"], return_dict=False)
        return self.network(
            *inputs,
            down_block_additional_residuals=down,
            mid_block_additional_residual=middle,
            return_dict=False,
        )[0]
