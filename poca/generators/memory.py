"""A frozen network in less memory, through diffusers: fewer bits, or weights kept on the host."""

from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import nn

from common.errors import require

NF4_GROUP = 64 * 256  # 64 weights share a scale, and 256 scales share another


def block_layers(network: Any) -> list[dict[str, nn.Linear]]:
    """The linear layers of each repeated block, by name. They hold nearly all the weights."""
    return [
        {name: x for name, x in block.named_modules(prefix=prefix) if isinstance(x, nn.Linear)}
        for prefix, block in network.named_modules()
        if type(block).__name__ in (network._repeated_blocks or network._no_split_modules or ())
    ]


def quantised_layers(network: Any, bits: int) -> dict[str, nn.Linear]:
    """The first block stays whole, like the layers around the blocks: all others build on it."""
    return {
        name: layer
        for block in block_layers(network)[1:]
        for name, layer in block.items()
        if bits == 8 or layer.weight.numel() % NF4_GROUP == 0
    }


def quantization(kind: Any, folder: Path, bits: int) -> Any:
    """The `quantization_config` for `kind.from_pretrained(folder)`: weights in int8 or NF4."""
    from diffusers import TorchAoConfig
    from torchao.prototype._nf4tensor_api import NF4WeightOnlyConfig
    from torchao.quantization import FqnToConfig, Int8WeightOnlyConfig

    with torch.device("meta"):
        layers = quantised_layers(kind.from_config(kind.load_config(folder)), bits)
    require(layers, f"generator.bits: no layer of {folder} can be held in {bits} bits")
    method = Int8WeightOnlyConfig() if bits == 8 else NF4WeightOnlyConfig()
    return TorchAoConfig(FqnToConfig(dict.fromkeys(layers, method)))


def offload_encoder(encoder: nn.Module, device: torch.device) -> None:
    from diffusers.hooks import apply_group_offloading

    apply_group_offloading(encoder, device, offload_type="leaf_level", low_cpu_mem_usage=True)


def offload_blocks(network: Any, device: torch.device) -> None:
    """The blocks' linear layers visit `device` for each call, and all else moves there.

    Not whole blocks, as for inference: that would take away the LoRA and the norms' weights, which
    a backward pass needs. A linear layer's backward pass holds its own view of the weight.
    """
    from diffusers.hooks import apply_group_offloading

    layers = [layer for block in block_layers(network) for layer in block.values()]
    for layer in layers:
        apply_group_offloading(layer, device, num_blocks_per_group=1, low_cpu_mem_usage=True)
    offloaded = {weight for layer in layers for weight in layer.parameters()}
    for tensor in chain(network.parameters(), network.buffers()):
        if tensor not in offloaded:
            tensor.data = tensor.data.to(device)
