"""The Transformer parts that the encoder and the decoder share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 32


def feed_forward(width: int, ratio: int, activation: nn.Module) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, ratio * width), activation, nn.Linear(ratio * width, width)
    )


def split_heads(projected: Tensor, parts: int) -> list[Tensor]:
    """[N, L, parts · C] to `parts` tensors of [N, heads, L, HEAD_WIDTH]."""
    chunks = projected.chunk(parts, -1)
    return [chunk.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for chunk in chunks]


def attend(query: Tensor, keys: Tensor, values: Tensor, causal: bool = False) -> Tensor:
    if not torch.is_grad_enabled():  # in fp32, which at these sizes is the faster
        parts = query.float(), keys.float(), values.float()
        mixed = F.scaled_dot_product_attention(*parts, is_causal=causal)
        return mixed.transpose(1, 2).flatten(2).to(query.dtype)
    # Spelt out because, at these lengths, the backward pass of the fused CPU kernel takes as long
    # as all the rest of a training step.
    scores = (query * HEAD_WIDTH**-0.5) @ keys.mT
    if causal:
        scores = scores + scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
    return (scores.softmax(-1) @ values).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, width: int, causal: bool = False) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.causal = causal

    def forward(self, tokens: Tensor, cache: list[Tensor] | None = None) -> Tensor:
        """With a `cache` of earlier keys and values, `tokens` is the one next token."""
        query, keys, values = split_heads(self.qkv(tokens), 3)
        if cache:
            keys, values = torch.cat([cache[0], keys], 2), torch.cat([cache[1], values], 2)
        if cache is not None:
            cache[:] = keys, values
        return self.out(attend(query, keys, values, self.causal and cache is None))
