"""Rewards from CLIP-like models: prompt alignment, CLIP-IQA and HPS v2.1."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from common.config.hardware import uses_bf16
from common.config.run import Precision
from common.console import warn
from common.errors import require
from common.io.hub import check_source, hub_file
from common.io.provenance import named
from common.text.prompts import Prompt
from common.text.quotes import without_quoted_spans
from poca.rewards.encoders import Clip, Siglip, siglip_folder

SIDE = 224


_shared_clip, _shared_siglip = cache(Clip), cache(Siglip)
# Letters that English does not borrow: all scripts but the Latin one.
_FOREIGN = re.compile(r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]{2}")
SIGLIP_SHIFT = 0.15  # its cosines lie about this far below CLIP's, and a poor match is below 0


@lru_cache(maxsize=65536)
def is_foreign(prompt: Prompt) -> bool:
    """Whether the scene is in another script. The text to be written may be in any."""
    scene = prompt.prompt
    for line in prompt.text if _FOREIGN.search(scene) else ():
        scene = scene.replace(line, " ")
    return bool(_FOREIGN.search(scene) and _FOREIGN.search(without_quoted_spans(scene)))


def _resized(images: Tensor, height: int, width: int, mode: str = "bicubic") -> Tensor:
    return F.interpolate(images.float(), (height, width), mode=mode, antialias=True)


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

    def sources(self) -> list[Path]:
        return named(self.weights)

    def warn_of_unread(self, prompts: Sequence[Prompt]) -> None:
        """For the published scores, which are defined on the start of an English prompt."""
        some = prompts[:: len(prompts) // 500 + 1]
        if unread := [
            p for p in some if is_foreign(p) or self.clip.length(p.prompt) > self.clip.room
        ]:
            warn(
                f"{type(self).__name__}, as published, reads only English and {self.clip.room} "
                f"tokens of it; {len(unread) / len(some):.0%} of the prompts have more"
            )

    @property
    def clip(self) -> Clip:
        return self._clip or self.load([], torch.device("cpu"))

    def pixels(self, images: Tensor) -> Tensor:
        """The whole picture, squeezed: a centre crop would cut the ends off a wide sign."""
        return _resized(images, SIDE, SIDE).clamp(0, 1)


@dataclass
class ClipScore(_ClipBased):
    """2.5 × max(cosine, 0) between picture and prompt.

    A long prompt is read in pieces, and one in another script by SigLIP 2. The choice is made for
    each prompt, so a group is always scored by one model.
    """

    formerly: ClassVar = {"whole_prompt": False}

    whole_prompt: bool = True  # false is the papers' score: CLIP, on the prompt's start
    multilingual: str = "google/siglip2-base-patch16-224"  # a hub name or a folder
    all_foreign: bool = False  # for languages in Latin letters, which are not told from English

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.whole_prompt or not self.all_foreign, "all_foreign needs whole_prompt")
        self._siglip: Siglip | None = None

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> Clip:
        clip, self._siglip = super().load(prompts, device), None
        if any(map(self._needs_siglip, prompts)):
            self._load_siglip()
        if not self.whole_prompt:
            self.warn_of_unread(prompts)
        return clip

    def sources(self) -> list[Path]:
        return [*super().sources(), *filter(Path.exists, named(self.multilingual))]

    def _needs_siglip(self, prompt: Prompt) -> bool:
        return self.whole_prompt and (self.all_foreign or is_foreign(prompt))

    def _load_siglip(self) -> Siglip:
        check_source(self.multilingual)
        folder = siglip_folder(self.multilingual)
        self._siglip = _shared_siglip(folder, self.clip.bf16, self.clip.device)
        return self._siglip

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        cosines = torch.empty(len(prompts))
        foreign = torch.tensor(list(map(self._needs_siglip, prompts)), dtype=torch.bool)
        if rows := (~foreign).nonzero().flatten().tolist():
            embed = self.clip.whole_text if self.whole_prompt else self.clip.text
            wanted = torch.stack([embed(prompts[row].prompt) for row in rows])
            cosines[rows] = (self.clip.images(self.pixels(images[rows])) * wanted).sum(1).cpu()
        if rows := foreign.nonzero().flatten().tolist():
            siglip = self._siglip or self._load_siglip()
            wanted = torch.stack([siglip.whole_text(prompts[row].prompt) for row in rows])
            pixels = _resized(images[rows], siglip.side, siglip.side, "bilinear")
            cosines[rows] = (siglip.images(pixels) * wanted).sum(1).cpu() + SIGLIP_SHIFT
        return (2.5 * cosines.clamp(min=0)).tolist()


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

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> Clip:
        clip = super().load(prompts, device)
        self.warn_of_unread(prompts)
        return clip

    def pixels(self, images: Tensor) -> Tensor:
        """The longer side scaled to fit, and the rest black."""
        height, width = (round(side * SIDE / max(images.shape[2:])) for side in images.shape[2:])
        left, top = (SIDE - width) // 2, (SIDE - height) // 2
        padding = left, SIDE - width - left, top, SIDE - height - top
        return F.pad(_resized(images, height, width), padding)

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        wanted = torch.stack([self.clip.text(prompt.prompt) for prompt in prompts])
        return (self.clip.images(self.pixels(images)) * wanted).sum(1).tolist()
