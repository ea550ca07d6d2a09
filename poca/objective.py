"""The clipped GRPO objective."""

import torch
from torch import Tensor


def clipped_loss(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """−min(ρA, clip(ρ, 1 − ε, 1 + ε)·A), per sample."""
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratio * advantage, clipped * advantage)


def sample_weights(selected: Tensor) -> Tensor:
    """[groups, G]: each group's loss is divided by its own n(P), and groups are averaged."""
    return selected / selected.sum(1, keepdim=True).clamp(min=1) / len(selected)
