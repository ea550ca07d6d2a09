"""Matrix products in fp8, for passes that do not train.

The weights stay in bf16 and are cast for each product, so no second copy is held. The LoRA is
added beside the product, and is never rounded into a weight.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn import functional as F
from torchao.float8 import Float8LinearConfig, convert_to_float8_training
from torchao.float8.float8_linear import Float8Linear

from poca.policy.lora_layers import is_plain

ALIGNMENT = 16  # of both sides of a weight, for torch._scaled_mm


class _Switched(Float8Linear):
    in_fp8 = False

    def forward(self, inputs: Tensor) -> Tensor:
        # A modulation layer sees one row a picture. Casting its weight costs more than it saves.
        if self.in_fp8 and inputs.ndim > 2 and inputs.shape[1] > 1:
            return super().forward(inputs)
        return F.linear(inputs, self.weight, self.bias)


class Fp8Layers:
    def __init__(self, blocks: Sequence[nn.Module]) -> None:
        config = Float8LinearConfig.from_recipe_name("rowwise")
        for block in blocks:
            convert_to_float8_training(block, module_filter_fn=_suits, config=config)
        found = [x for block in blocks for x in block.modules() if isinstance(x, Float8Linear)]
        for layer in found:
            layer.__class__ = _Switched
        self.layers = found

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._switch(True)
        try:
            yield
        finally:
            self._switch(False)

    def _switch(self, on: bool) -> None:
        for layer in self.layers:
            layer.in_fp8 = on


def _suits(layer: nn.Module, name: str) -> bool:
    if not (isinstance(layer, nn.Linear) and is_plain(layer)) or "lora_" in name:
        return False
    return not any(side % ALIGNMENT for side in layer.weight.shape)
