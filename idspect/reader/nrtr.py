"""The NRTR decoder: a post-norm Transformer that spells IDS tokens from the encoder's grid."""

import math
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from idspect.reader.attention import SelfAttention, attend, feed_forward, split_heads

END = 0  # also starts a sequence
ROW_STEP = 8  # a CPU compiles kernels for each new shape, so batches come in few sizes
PerLayer = list[list[Tensor]]  # each layer's keys and values


class Layer(nn.Module):
    def __init__(self, width: int, mlp_ratio: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = SelfAttention(width, causal=True)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.keys_values = nn.Linear(width, 2 * width)
        self.mlp = feed_forward(width, mlp_ratio, nn.ReLU())
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.drop = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, seen: list[Tensor], cache: list[Tensor] | None) -> Tensor:
        tokens = self.norms[0](tokens + self.drop(self.self_attention(tokens, cache)))
        keys, values = seen
        (query,) = split_heads(self.query(tokens), 1)
        tokens = self.norms[1](tokens + self.drop(self.out(attend(query, keys, values))))
        return self.norms[2](tokens + self.drop(self.mlp(tokens)))


class NRTR(nn.Module):
    positions: Tensor

    def __init__(
        self, classes: int, width: int, depth: int, mlp_ratio: int, dropout: float, max_tokens: int
    ) -> None:
        super().__init__()
        self.max_tokens, self.scale = max_tokens, math.sqrt(width)
        self.embedding = nn.Embedding(classes, width)
        nn.init.normal_(self.embedding.weight, std=1 / self.scale)
        angles = torch.arange(max_tokens + 1)[:, None] / 1e4 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], 1), False)
        self.layers = nn.ModuleList(Layer(width, mlp_ratio, dropout) for _ in range(depth))
        self.head = nn.Linear(width, classes, bias=False)

    def _look(self, memory: Tensor) -> PerLayer:
        layers = cast(Iterable[Layer], self.layers)
        return [split_heads(layer.keys_values(memory), 2) for layer in layers]

    def _logits(
        self, previous: Tensor, start: int, seen: PerLayer, caches: PerLayer | None
    ) -> Tensor:
        tokens = self.embedding(previous) * self.scale
        tokens = tokens + self.positions[start : start + previous.shape[1]]
        for number, layer in enumerate(self.layers):
            tokens = layer(tokens, seen[number], caches[number] if caches else None)
        return self.head(tokens)

    def forward(self, memory: Tensor, targets: Tensor) -> Tensor:
        """Logits [N, L, classes] for `targets` [N, L], each given the true ones before it."""
        previous = nn.functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=END)
        return self._logits(previous, 0, self._look(memory), None)

    def greedy(self, memory: Tensor, bias: Tensor) -> Tensor:
        """Tokens [N, max_tokens], END-padded. `bias` [N, classes] is added to the logits."""
        tokens = memory.new_full((len(memory), self.max_tokens), END, dtype=torch.long)
        active = torch.arange(len(memory), device=memory.device)
        seen = [[part.float() for part in layer] for layer in self._look(memory)]  # see `attend`
        previous = tokens[:, :1]
        caches: PerLayer = [[] for _ in self.layers]
        going = torch.ones_like(previous, dtype=torch.bool)
        for position in range(self.max_tokens):
            logits = self._logits(previous, position, seen, caches)[:, 0].float()
            previous = (logits + bias[active]).argmax(1, keepdim=True)
            tokens[active, position] = previous.where(going, END)[:, 0]
            going &= previous != END
            size = ROW_STEP * math.ceil(int(going.sum()) / ROW_STEP)
            if not size:
                break
            if size <= len(active) // 2:  # finished sequences leave the batch
                kept = going[:, 0].byte().argsort(descending=True)[:size]
                active, previous, going = active[kept], previous[kept], going[kept]
                seen = [[part[kept] for part in layer] for layer in seen]
                caches = [[part[kept] for part in layer] for layer in caches]
        return tokens
