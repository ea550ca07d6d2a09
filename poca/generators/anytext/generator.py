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
        require(self.bits == 16 and not self.offload, "AnyText takes neither bits nor offload")
        check_source(self.controlnet)
        require(not self.font or Path(self.font).is_file(), f"font: no such file: {self.font}")
        self.face = Face(Path(self.font)) if self.font else default_face()

    def prepare(self, prompt: Prompt) -> Prompt:
        require(len(prompt.text) <= MAX_LINES, f"AnyText writes at most {MAX_LINES} lines")
        for line in prompt.text:
            require(len(line) <= MAX_CHARACTERS, f"“{line}” is over {MAX_CHARACTERS} characters")
            self.face.check_covers(line)
        width, height = size = self.sized_for(prompt).picture_size
        polygons = prompt.polygons or drawn.default_polygons(prompt.text, self.face, size)
        for line, polygon in zip(prompt.text, polygons, strict=True):
            require(
                drawn.position_map(polygon, size).sum() >= 16,
                f"the polygon of “{line}” is too small, or outside the {width}×{height} picture",
            )
        return replace(prompt, polygons=polygons or None)

    def _folders(self) -> list[Path]:
        from huggingface_hub import snapshot_download

        download = partial(snapshot_download, ignore_patterns=["*.bin", "*.ckpt"])
        return [model_folder(source, download) for source in (self.path, self.controlnet)]

    def sources(self) -> list[Path]:
        from poca.generators.anytext.checkpoints import files_in

        path = Path(self.path)
        weights = [path] if path.is_file() else files_in(*self._folders())
        return weights + ([Path(self.font)] if self.font else [])

    def encoder_sources(self) -> list[Path]:
        return self.sources()

    def open(self) -> None:
        from diffusers import DDIMScheduler

        from poca.generators.anytext import checkpoints

        if Path(self.path).is_file():
            self._models = checkpoints.from_original(Path(self.path))
        else:
            self._models = checkpoints.from_folders(*self._folders())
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
        return unet.to(self.loading.network_device or self.loading.device), vae

    def load(self, loading: Loading) -> Any:
        self.hint = lru_cache(maxsize=64)(self._hint)
        self.masked_latents = lru_cache(maxsize=16)(self._masked_latents)
        return super().load(loading)

    def _masked_latents(self, size: drawn.Size) -> Tensor:
        """With nothing to edit, the masked picture is mid grey, whose latent is not zero."""
        grey = torch.zeros(1, 3, *size[::-1], device=self.loading.device)
        latent = self.vae.encode(grey).latent_dist.sample(torch.Generator().manual_seed(0))
        return latent * self.vae.config.scaling_factor

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        if not prompt.text:  # such as a negative prompt
            text = encoder(prompt.prompt, None)
        else:
            lines = np.stack([drawn.line_picture(line, self.face) for line in prompt.text])
            caption = drawn.caption(prompt) + self.suffix
            text = encoder(caption, torch.from_numpy(lines).to(self.loading.device))
        return {"text": text}

    @torch.no_grad()
    def _hint(self, prompt: Prompt, size: drawn.Size) -> Tensor:
        width, height = size
        glyphs = torch.zeros(1, 1, 2 * height, 2 * width)
        positions = torch.zeros(1, 1, height, width)
        for line, polygon in zip(prompt.text, prompt.polygons or (), strict=True):
            glyphs += torch.tensor(drawn.glyph_map(line, polygon, self.face, size))
            positions += torch.tensor(drawn.position_map(polygon, size))
        maps = glyphs.to(self.loading.device), positions.to(self.loading.device)
        return self._hint_encoder(*maps, self.masked_latents(size))

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        hints = [self.hint(prompt, prompt.size or self.picture_size) for prompt in prompts]
        conditions = super().encode(prompts) | {"hint": torch.cat(hints)}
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
