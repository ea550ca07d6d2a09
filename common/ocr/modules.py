"""PP-OCRv6 as transformers' torch modules, with the ONNX files' weights.

They run on any device, and gradients pass through them.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn
from torch.nn import functional as F

from common.ocr.networks import DETECTOR, RECOGNIZER, Features, as_input, read_graph


class Detector(nn.Module):
    def __init__(self) -> None:
        from transformers import PPOCRV6SmallDetConfig, PPOCRV6SmallDetForObjectDetection

        super().__init__()
        widths = [48, 96, 192, 384]
        stages = [  # a block is kernel, channels in and out, stride, and squeeze-excitation
            [[3, 48, 48, 1, True], [3, 48, 48, 1, False]],
            *(
                [[3, width // 2, width, 2, False]]
                + [[3, width, width, 1, number % 2 == 0] for number in range(depth)]
                for width, depth in zip(widths[1:], (2, 4, 2), strict=True)
            ),
        ]
        backbone = _backbone(stem_channels=[3, 24, 48], block_configs=stages)
        config = PPOCRV6SmallDetConfig(backbone_config=backbone, layer_list_out_channels=widths)
        with torch.device("meta"):
            self.network = network = PPOCRV6SmallDetForObjectDetection(config)
        neck = network.model.neck
        parts = network.model.backbone, *neck.insert_conv[::-1]
        for layer in neck.input_conv[::-1]:
            parts += layer.depthwise_convolution, layer.pointwise_convolution
            parts += (layer.squeeze_excitation_module,)
        _fill([*parts, network.head], DETECTOR)
        self.eval().requires_grad_(False)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network(as_input(pictures)).last_hidden_state


class Recognizer(nn.Module):
    def __init__(self) -> None:
        from transformers import PPOCRV6SmallRecConfig, PPOCRV6SmallRecForTextRecognition

        super().__init__()
        with torch.device("meta"):
            network = PPOCRV6SmallRecForTextRecognition(
                PPOCRV6SmallRecConfig(backbone_config=_backbone())
            )
        self.backbone, self.encoder = network.model.backbone, network.head.encoder
        parts = [self.backbone, self.encoder.conv_block]
        for block in self.encoder.svtr_block:
            block.layer_norm1.eps = block.layer_norm2.eps = 1e-5
            parts += [block.layer_norm1, block.self_attn, block.layer_norm2, block.mlp]
        _fill([*parts, self.encoder.norm], RECOGNIZER)
        self.eval().requires_grad_(False)

    def forward(self, lines: Tensor) -> Features:
        *_, strokes, shapes = self.backbone(as_input(lines)).feature_maps
        frames = self.encoder(F.avg_pool2d(shapes, (3, 2))).last_hidden_state
        return Features(strokes, shapes, frames)


def _backbone(**settings: Any) -> Any:
    from transformers import PPLCNetV4Config

    return PPLCNetV4Config(out_indices=[1, 2, 3, 4], **settings)


def _fill(parts: Iterable[nn.Module], name: str) -> None:
    """`parts` are in the order in which the graph uses its weights, which have no telling names."""
    graph = read_graph(name).graph
    tensors = {tensor.name: torch.tensor(to_array(tensor)) for tensor in graph.initializer}
    used = (tensors[key] for node in graph.node for key in node.input if key in tensors)
    weights = deque(w for w in used if w.ndim == 4 or (w.is_floating_point() and w.numel() > 4))

    def take(layer: nn.Module, *names: str) -> None:
        for name in names:
            weight = weights.popleft()
            weight = weight.flatten() if name == "bias" else weight
            weight = weight.T.contiguous() if weight.ndim == 2 else weight
            setattr(layer, name, weight if name.startswith("running") else nn.Parameter(weight))

    for part in parts:
        for path, layer in list(part.named_modules()):
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear | nn.LayerNorm):
                take(last := layer, "weight", *(["bias"] if layer.bias is not None else []))
            elif isinstance(layer, nn.BatchNorm2d) and weights[0].ndim == 4:  # folded by the export
                take(last, *(["bias"] if last.bias is None else []))
                part.set_submodule(path, nn.Identity())
            elif isinstance(layer, nn.BatchNorm2d):
                take(layer, "weight", "bias", "running_mean", "running_var")
                layer.num_batches_tracked = None
