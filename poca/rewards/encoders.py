"""Models that embed pictures and texts in one space: CLIP, and the multilingual SigLIP 2."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from common.errors import InputError, require
from common.io.hub import model_folder
from common.io.weights import check_tensors, load_state, read_tensors

# Where a long text is cut, by preference: after a sentence, a clause, a word, or anywhere.
_BREAKS = r"(?<=[.!?]\s)|(?<=[。！？\n])", r"(?<=[,;:]\s)|(?<=[，；：、])", r"(?<=\s)", r"(?<=.)"


class Encoder:
    room: int  # tokens of text that it reads at once

    def __init__(self, model: Any, bf16: bool, device: torch.device) -> None:
        self.model, self.bf16, self.device = model.to(device), bf16, device
        self.text = lru_cache(maxsize=65536)(lambda text: self._encode_texts([text])[0])
        self.whole_text = lru_cache(maxsize=65536)(self._encode_whole)
        self._last: tuple[Tensor, Tensor] | None = None

    def length(self, text: str) -> int:
        """In tokens."""
        raise NotImplementedError

    def _encode_texts(self, texts: list[str]) -> Tensor:
        """Unit embeddings of as much of each as there is room for."""
        raise NotImplementedError

    def _encode_pixels(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError

    def _encode_whole(self, text: str) -> Tensor:
        """Its product with a picture's embedding is the pieces' mean cosine, weighted by length."""
        pieces = split_to_fit(text, self.length, self.room)
        weights = torch.tensor(
            [max(self.length(piece), 1.0) for piece in pieces], dtype=torch.float
        )
        embeddings = self._encode_texts(pieces)
        return (embeddings * (weights / weights.sum()).to(self.device)[:, None]).sum(0)

    def images(self, pixels: Tensor) -> Tensor:
        """Pixels in [0, 1] to unit embeddings. The last batch is kept: two rewards ask for it."""
        pixels = pixels.to(self.device)
        if self._last is None or not torch.equal(self._last[0], pixels):
            with torch.autocast(self.device.type, torch.bfloat16, self.bf16):
                self._last = pixels, F.normalize(self._encode_pixels(pixels).float())
        return self._last[1]


class Clip(Encoder):
    def __init__(self, architecture: str, weights: Path, bf16: bool, device: torch.device) -> None:
        import open_clip

        config = open_clip.get_model_config(architecture)
        require(config, f"open_clip has no architecture {architecture}")
        model = load_state(open_clip.CLIP(**config), read_tensors(weights), weights)
        super().__init__(model, bf16, device)
        self.tokenize = open_clip.get_tokenizer(architecture)  # a cut prompt keeps its end token
        self.room = self.tokenize.context_length - 2
        self.mean = torch.tensor(open_clip.OPENAI_DATASET_MEAN, device=device)[:, None, None]
        self.std = torch.tensor(open_clip.OPENAI_DATASET_STD, device=device)[:, None, None]

    def length(self, text: str) -> int:
        return len(self.tokenize.encode(text))

    def _encode_texts(self, texts: list[str]) -> Tensor:
        return self.model.encode_text(self.tokenize(texts).to(self.device), normalize=True)

    def _encode_pixels(self, pixels: Tensor) -> Tensor:
        return self.model.encode_image((pixels - self.mean) / self.std)


class Siglip(Encoder):
    def __init__(self, folder: Path, bf16: bool, device: torch.device) -> None:
        from transformers import AutoTokenizer, SiglipModel, logging

        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # it warns of its own default config
        try:
            model, report = SiglipModel.from_pretrained(folder, output_loading_info=True)
            self.tokenizer = AutoTokenizer.from_pretrained(folder)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot load {folder} as SigLIP: {error}") from None
        finally:
            logging.set_verbosity(verbosity)
        check_tensors(folder, report["missing_keys"], report["unexpected_keys"])
        super().__init__(model.eval().requires_grad_(False), bf16, device)
        self.room = model.config.text_config.max_position_embeddings - 1
        self.side = model.config.vision_config.image_size

    def length(self, text: str) -> int:
        return len(self.tokenizer.tokenize(text.lower()))

    def _encode_texts(self, texts: list[str]) -> Tensor:
        """As it was trained: in lower case, padded to the full length, and without a mask."""
        padding = {"padding": "max_length", "max_length": self.room + 1, "truncation": True}
        tokens = self.tokenizer([*map(str.lower, texts)], return_tensors="pt", **padding).input_ids
        return F.normalize(self.model.text_model(tokens.to(self.device)).pooler_output)

    def _encode_pixels(self, pixels: Tensor) -> Tensor:
        return self.model.vision_model(2 * pixels - 1).pooler_output


def siglip_folder(source: str) -> Path:
    from huggingface_hub import snapshot_download

    return model_folder(
        source, partial(snapshot_download, allow_patterns=["*.json", "*.safetensors"])
    )


def split_to_fit(text: str, length: Callable[[str], int], room: int, level: int = 0) -> list[str]:
    """Pieces that each fit the room, and together are the whole text."""
    if length(text) <= room or level == len(_BREAKS):
        return [text]
    pieces: list[str] = []
    for part in filter(None, re.split(_BREAKS[level], text)):
        if pieces and length(pieces[-1] + part) <= room:
            pieces[-1] += part
        else:
            pieces += split_to_fit(part, length, room, level + 1)
    return pieces
