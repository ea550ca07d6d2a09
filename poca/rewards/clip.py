"""Rewards from CLIP-like models: prompt alignment, CLIP-IQA and HPS v2.1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from common.config.hardware import uses_bf16
from common.config.run import Precision
from common.errors import require
from common.io.hub import hub_file
from common.io.weights import load_state, read_tensors
from common.text.prompts import Prompt

SIDE = 224


class Clip:
    def __init__(self, architecture: str, weights: Path, bf16: bool, device: torch.device) -> None:
        import open_clip

        config = open_clip.get_model_config(architecture)
        require(config, f"open_clip has no architecture {architecture}")
        self.model: Any = load_state(open_clip.CLIP(**config), read_tensors(weights), weights)
        self.model.to(device)
        self.bf16, self.device = bf16, device
        self.tokenize = open_clip.get_tokenizer(architecture)  # a cut prompt keeps its end token
        self.mean = torch.tensor(open_clip.OPENAI_DATASET_MEAN, device=device)[:, None, None]
        self.std = torch.tensor(open_clip.OPENAI_DATASET_STD, device=device)[:, None, None]
        self.text = lru_cache(maxsize=65536)(self._encode_text)
        self._last: tuple[Tensor, Tensor] | None = None

    def _encode_text(self, text: str) -> Tensor:
        return self.model.encode_text(self.tokenize([text]).to(self.device), normalize=True)[0]

    def images(self, pixels: Tensor) -> Tensor:
        """[N, 3, SIDE, SIDE] to unit embeddings. The last batch is kept: two rewards ask for it."""
        pixels = (pixels.to(self.device) - self.mean) / self.std
        if self._last is None or not torch.equal(self._last[0], pixels):
            with torch.autocast(self.device.type, torch.bfloat16, self.bf16):
                self._last = pixels, F.normalize(self.model.encode_image(pixels).float())
        return self._last[1]


_shared_clip = cache(Clip)


def _resized(images: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(images.float(), (height, width), mode="bicubic", antialias=True)


@dataclass
class _ClipBased:
    # open_clip's `openai` weights.
    published: ClassVar = "timm/vit_base_patch32_clip_224.openai", "open_clip_model.safetensors"

    architecture: str = "ViT-B-32-quickgelu"
    weights: str | None = None  # a local file, in place of the download
    precision: Precision = "auto"  # of the image encoder

    def __post_init__(self) -> None:
        require(not self.weights or Path(self.weights).is_file(), f"no such file: {self.weights}")
        self._clip: Clip | None = None

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> Clip:
        path = Path(self.weights or hub_file(*self.published, setting="the reward's `weights`"))
        bf16 = uses_bf16(self.precision, device)
        self._clip = _shared_clip(self.architecture, path, bf16, device)
        return self._clip

    @property
    def clip(self) -> Clip:
        return self._clip or self.load([], torch.device("cpu"))

    def pixels(self, images: Tensor) -> Tensor:
        """The whole picture, squeezed: a centre crop would cut the ends off a wide sign."""
        return _resized(images, SIDE, SIDE).clamp(0, 1)

    def cosines(self, images: Tensor, texts: Sequence[str]) -> Tensor:
        wanted = torch.stack([self.clip.text(text) for text in texts])
        return (self.clip.images(self.pixels(images)) * wanted).sum(1)


@dataclass
class ClipScore(_ClipBased):
    """2.5 × max(cosine, 0) between picture and prompt."""

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        return (2.5 * self.cosines(images, [p.prompt for p in prompts]).clamp(min=0)).tolist()


@dataclass
class ClipIqa(_ClipBased):
    """CLIP-IQA: the probability of "Good photo." against "Bad photo."."""

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        towards_good = self.clip.text("Good photo.") - self.clip.text("Bad photo.")
        return (100 * self.clip.images(self.pixels(images)) @ towards_good).sigmoid().tolist()


@dataclass
class HpsScore(_ClipBased):
    """Human Preference Score v2.1: a plain cosine."""

    published: ClassVar = "xswu/HPSv2", "HPS_v2.1_compressed.pt"

    architecture: str = "ViT-H-14"

    def pixels(self, images: Tensor) -> Tensor:
        """The longer side scaled to fit, and the rest black."""
        height, width = (round(side * SIDE / max(images.shape[2:])) for side in images.shape[2:])
        left, top = (SIDE - width) // 2, (SIDE - height) // 2
        padding = left, SIDE - width - left, top, SIDE - height - top
        return F.pad(_resized(images, height, width), padding)

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        return self.cosines(images, [prompt.prompt for prompt in prompts]).tolist()
