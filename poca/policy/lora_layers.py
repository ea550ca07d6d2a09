"""Faster ways to run peft's LoRA layers. Their parameters, and so their files, stay peft's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_COPIED_BYTES = 2**28
Copies = dict[nn.Module, Tensor]


class LoraLayers:
    def __init__(self, network: nn.Module) -> None:
        from peft.tuners.lora import Conv2d, Linear

        layers = [module for module in network.modules() if isinstance(module, Linear | Conv2d)]
        # A large network adds each weight up as it runs, which costs it little, and holds no copy.
        self._keeps_copies = sum(x.base_layer.weight.nbytes for x in layers) <= MAX_COPIED_BYTES
        self._copies: Copies | None = None
        for layer in layers:
            layer.forward = partial(self._forward, layer)

    @contextmanager
    def merged(self, copies: Copies) -> Iterator[None]:
        """One product a layer in place of three. The base's weights are never written to.

        `copies` starts empty, and may be passed again until the adapter changes.
        """
        self._copies = copies
        try:
            yield
        finally:
            self._copies = None

    def _forward(self, layer: Any, inputs: Tensor) -> Tensor:
        base = layer.base_layer
        if layer.disable_adapters or layer.merged:
            return base(inputs)
        down, up = layer.lora_A["default"], layer.lora_B["default"]
        scale, is_linear = layer.scaling["default"], isinstance(base, nn.Linear)
        if self._copies is None:
            if not is_linear:
                return torch.add(base(inputs), up(down(inputs)), alpha=scale)
            rows = inputs.reshape(-1, inputs.shape[-1])
            summed = torch.addmm(base(rows), down(rows), up.weight.T, alpha=scale)
            return summed.unflatten(0, inputs.shape[:-1])
        weight = self._copies.get(layer)
        if weight is None:
            factors = up.weight.flatten(1), down.weight.flatten(1)
            weight = torch.addmm(base.weight.flatten(1), *factors, alpha=scale).view_as(base.weight)
            if self._keeps_copies:
                self._copies[layer] = weight
        return (F.linear if is_linear else base._conv_forward)(inputs, weight, base.bias)
