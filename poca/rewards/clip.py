"""Prompt alignment and picture quality, both from one CLIP image embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from common.config import Precision
from common.console import console
from common.errors import InputError, require
from common.hardware import uses_bf16
from common.prompts import Prompt

ARCHITECTURE = "ViT-B-32-quickgelu"
REPOSITORY, FILE = "timm/vit_base_patch32_clip_224.openai", "open_clip_model.safetensors"
SIDE = 224


class Clip:
    def __init__(self, weights: str | None, precision: Precision, device: torch.device) -> None:
        import open_clip

        self.model = open_clip.create_model(ARCHITECTURE, weights or _fetch(), device=device)
        self.model.eval().requires_grad_(False)
        self.bf16 = uses_bf16(precision, device)
        self.tokenize, self.device = open_clip.get_tokenizer(ARCHITECTURE), device
        self.mean = torch.tensor(open_clip.OPENAI_DATASET_MEAN, device=device)[:, None, None]
        self.std = torch.tensor(open_clip.OPENAI_DATASET_STD, device=device)[:, None, None]
        self.text = lru_cache(maxsize=65536)(self._encode_text)
        self._last: tuple[Tensor, Tensor] | None = None

    def _encode_text(self, text: str) -> Tensor:
        return self.model.encode_text(self.tokenize([text]).to(self.device), normalize=True)[0]

    def images(self, images: Tensor) -> Tensor:
        """Unit embeddings [N, D]. The last batch is remembered, since two rewards ask for it."""
        images = images.to(self.device, torch.float32)
        if self._last is None or not torch.equal(self._last[0], images):
            # The whole picture, squeezed: a centre crop would cut the ends off a wide sign.
            square = F.interpolate(images, (SIDE, SIDE), mode="bicubic", antialias=True)
            pixels = (square.clamp(0, 1) - self.mean) / self.std
            with torch.autocast(self.device.type, torch.bfloat16, self.bf16):
                embeddings = self.model.encode_image(pixels)
            self._last = images.clone(), F.normalize(embeddings.float())
        return self._last[1]


def _fetch() -> str:
    """open_clip's `openai` weights. Once they are cached, nothing touches the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE), str):
        return cached
    console.print(f"Downloading CLIP ViT-B/32 (605 MB, once) from huggingface.co/{REPOSITORY}")
    try:
        return hf_hub_download(REPOSITORY, FILE)
    except Exception as error:  # the hub client raises its HTTP library's errors too
        raise InputError(
            f"cannot get {FILE} from huggingface.co/{REPOSITORY} ({error}). On another machine, "
            f"run `hf download {REPOSITORY} {FILE}` and copy ~/.cache/huggingface to this one"
        ) from None


_shared_clip = cache(Clip)


@dataclass
class _ClipBased:
    weights: str | None = None  # a local file, in place of the download
    precision: Precision = "auto"  # of the image encoder

    def __post_init__(self) -> None:
        require(not self.weights or Path(self.weights).is_file(), f"no such file: {self.weights}")
        self.device = torch.device("cpu")

    def load(self, prompts: Sequence[Prompt], device: torch.device) -> None:
        self.device = device
        _shared_clip(self.weights, self.precision, device)

    @property
    def clip(self) -> Clip:
        return _shared_clip(self.weights, self.precision, self.device)


@dataclass
class ClipScore(_ClipBased):
    """2.5 × max(cosine, 0) between picture and prompt."""

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        texts = torch.stack([self.clip.text(prompt.prompt) for prompt in prompts])
        return (2.5 * (self.clip.images(images) * texts).sum(1).clamp(min=0)).tolist()


@dataclass
class ClipIqa(_ClipBased):
    """CLIP-IQA: the probability of "Good photo." against "Bad photo."."""

    def __call__(self, images: Tensor, prompts: Sequence[Prompt]) -> list[float]:
        towards_good = self.clip.text("Good photo.") - self.clip.text("Bad photo.")
        return (100 * self.clip.images(images) @ towards_good).sigmoid().tolist()
