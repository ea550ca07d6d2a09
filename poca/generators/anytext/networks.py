"""What AnyText adds to Stable Diffusion: a hint for the ControlNet, and glyphs in the prompt."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from common.batches import batched
from common.errors import require

CHUNK = 75  # tokens between a start and an end token


def _pyramid(widths: Sequence[int]) -> nn.Sequential:
    """Halves the resolution wherever it widens, bar the first layer."""
    layers = nn.Sequential()
    for before, after in pairwise([1, *widths]):
        stride = 2 if 1 < before < after else 1
        layers.extend([nn.Conv2d(before, after, 3, stride, padding=1), nn.SiLU()])
    return layers


class HintEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.glyph_block = _pyramid([8, 8, 16, 16, 32, 32, 96, 96, 256])
        self.position_block = _pyramid([8, 8, 16, 16, 32, 32, 64])
        self.fuse_block = nn.Conv2d(256 + 64 + 4, width, 3, padding=1)

    def forward(self, glyphs: Tensor, positions: Tensor, masked_latents: Tensor) -> Tensor:
        parts = self.glyph_block(glyphs), self.position_block(positions), masked_latents
        return self.fuse_block(torch.cat(parts, 1))


class PromptEncoder(nn.Module):
    """CLIP, with each star's token embedding replaced by the OCR embedding of its line."""

    def __init__(self, clip: Any, recognizer: nn.Module, projection: nn.Module) -> None:
        from open_clip import SimpleTokenizer  # CLIP's vocabulary, without a download

        super().__init__()
        self.clip, self.recognizer, self.projection = clip, recognizer, projection
        self.tokenizer = SimpleTokenizer()

    def forward(self, caption: str, lines: Tensor | None) -> Tensor:
        """[1, 77 · chunks, C]. Nothing is cut: a long caption is encoded chunk by chunk."""
        start, end = self.tokenizer.sot_token_id, self.tokenizer.eot_token_id
        chunks = batched(self.tokenizer.encode(caption), CHUNK) or [[]]
        rows = [[start, *chunk, *[end] * (CHUNK + 1 - len(chunk))] for chunk in chunks]
        ids = torch.tensor(rows, device=self.clip.device)
        stars = ids == self.tokenizer.encode("*")[0]

        def insert_lines(module: nn.Module, inputs: Any, embeddings: Tensor) -> None:
            if lines is not None:
                require(stars.sum() == len(lines), f"“{caption}” needs one star for each line")
                embeddings[stars] = self.projection(self.recognizer(lines)).to(embeddings.dtype)

        with self.clip.get_input_embeddings().register_forward_hook(insert_lines):
            return self.clip(ids).last_hidden_state.flatten(0, 1)[None]
