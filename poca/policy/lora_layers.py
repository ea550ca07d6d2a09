"""How peft's LoRA layers run here. Their parameters, and so their files, stay peft's.

The factors are kept in fp32, since bf16 would round an update away, and are cast for each product.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_MERGED_BYTES = 2**28


class LoraLayers:
    def __init__(self, network: nn.Module) -> None:
        from peft.tuners.lora import LoraLayer

        self.by_name: dict[str, Any] = {
            name: layer for name, layer in network.named_modules() if isinstance(layer, LoraLayer)
        }
        for layer in self.by_name.values():
            is_linear = isinstance(layer.base_layer, nn.Linear)
            # A method of the class: one on each instance would be compiled anew for every block.
            layer.__class__ = _with_forward(type(layer), _linear if is_linear else _convolution)
            layer.is_plain = is_plain(layer.base_layer)
        layers = self.by_name.values()
        # In fewer bits than fp32, adding the change to a weight would round most of it away.
        self._merges = (
            all(x.is_plain and x.base_layer.weight.dtype == torch.float32 for x in layers)
            and sum(x.base_layer.weight.nbytes for x in layers) <= MAX_MERGED_BYTES
        )

    def keep_apart(self) -> None:
        """For a network that is compiled or sharded, whose layers cannot be exchanged."""
        self._merges = False

    @contextmanager
    def merged(self, copies: dict[str, Tensor]) -> Iterator[None]:
        """In a small fp32 network, one product a layer in place of three.

        `copies` starts empty, and may be passed again until the adapter changes.
        """
        layers = self.by_name if self._merges else {}
        for name, layer in layers.items():
            base = layer.base_layer
            if name not in copies:
                copies[name] = _changed_weight(layer)
            product = F.linear if isinstance(base, nn.Linear) else base._conv_forward
            layer.forward = partial(product, weight=copies[name], bias=base.bias)
        try:
            yield
        finally:
            for layer in layers.values():
                del layer.forward

    @torch.no_grad()
    def merge(self) -> None:
        """Into the base weights, for good."""
        rng = torch.Generator().manual_seed(0)
        for layer in self.by_name.values():
            weight, changed = layer.base_layer.weight, _changed_weight(layer)
            if weight.dtype == torch.bfloat16:
                # To the nearest value, a small change would be rounded away. Up or down at random,
                # by how near each is, it is kept on average, and a product sums thousands.
                noise = torch.randint(2**16, weight.shape, generator=rng, dtype=torch.int32)
                noise = noise.to(weight.device)
                changed = ((changed.view(torch.int32) + noise) & -(2**16)).view(torch.float32)
            weight.copy_(changed)


def _changed_weight(layer: Any) -> Tensor:
    """In fp32."""
    weight, (down, up) = layer.base_layer.weight, _factors(layer, torch.float32)
    change = (up.flatten(1) @ down.flatten(1)).view_as(weight)
    return torch.add(weight.float(), change, alpha=layer.scaling["default"])


def is_plain(layer: nn.Module) -> bool:
    """Not quantised, and with no hook that fetches or converts its weights."""
    is_stock = type(layer) in (nn.Linear, nn.Conv2d) and type(layer.weight) is nn.Parameter
    return is_stock and "forward" not in vars(layer)


_classes: dict[type, type] = {}


def _with_forward(kind: type, forward: Any) -> type:
    return _classes.setdefault(kind, type(kind.__name__, (kind,), {"forward": forward}))


def _factors(layer: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return layer.lora_A["default"].weight.to(dtype), layer.lora_B["default"].weight.to(dtype)


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    base, (down, up) = layer.base_layer, _factors(layer, inputs.dtype)
    change = F.linear(F.linear(inputs, down) * layer.scaling["default"], up)
    if not layer.is_plain or getattr(base, "in_fp8", False):
        return base(inputs) + change
    # The change joins the product's fp32 sum. Added to its rounded result, a small one is lost.
    rows = change.reshape(-1, change.shape[-1]), inputs.reshape(-1, inputs.shape[-1])
    summed = torch.addmm(*rows, base.weight.T).view(change.shape)
    return summed if base.bias is None else summed + base.bias.to(summed.dtype)


def _convolution(layer: Any, inputs: Tensor) -> Tensor:
    down, up = _factors(layer, inputs.dtype)
    narrow = layer.lora_A["default"]._conv_forward(inputs, down, None)
    change = layer.lora_B["default"]._conv_forward(narrow, up, None)
    return torch.add(layer.base_layer(inputs), change, alpha=layer.scaling["default"])
