"""A linear layer that is also fast on CPUs that are not Intel's."""

import torch
from torch import Tensor
from torch.nn import functional as F

FEWEST_ROWS = 64  # below it, setting a convolution up costs more than it saves


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` runs on MKL in fp32. A convolution runs on oneDNN, twice as fast on AMD."""
    is_plain = (
        inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    )
    if not is_plain or torch.is_grad_enabled() or inputs.shape[:-1].numel() < FEWEST_ROWS:
        return F.linear(inputs, weight, bias)
    pixels = inputs.reshape(1, -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
    outputs = F.conv2d(pixels, weight[..., None, None], bias)
    return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
