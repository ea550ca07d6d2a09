"""The memory table of docs/real-models.md: `python tests/bench/memory.py [PRESET [key=value …]]`.

Sums over the parameters of true-size networks on the meta device. Nothing is measured.
"""

import sys
from typing import NamedTuple

import diffusers
import torch

from common.config.loading import load_config
from common.config.parts import build
from poca.config import PolicyConfig
from poca.generators.flux import GuidanceAsInput
from poca.generators.memory import block_layers, quantised_layers

PRESETS = """qwen-idspect qwen-8bit qwen-4bit qwen-2.1 z-image z-image-turbo klein-base klein flux2
sdxl""".split()
BYTES = {16: 2, 8: 1, 4: 0.5 + 1 / 64}  # a weight, with NF4's scales
LORA_BYTES = 24  # fp32: the weight, its gradient and a copy, Adam's two moments, the average
TEXT_TOKENS = 512
WORKING_SET = 50  # one block with all its activations and gradients, in units of its input
REST = 4  # GiB: the VAE, reward models, a step's latents, and CUDA's own


class Model(NamedTuple):
    network: type
    width: int
    encoder: float  # billions of parameters, as published
    settings: dict | None = None  # where diffusers' defaults are not the true sizes


KLEIN_4B = {
    "num_layers": 5,
    "num_single_layers": 20,
    "num_attention_heads": 24,
    "joint_attention_dim": 7680,
    "guidance_embeds": False,
}
SDXL = {
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    "transformer_layers_per_block": (1, 2, 10),
    "attention_head_dim": (5, 10, 20),
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
MODELS = {
    "QwenImage": Model(diffusers.QwenImageTransformer2DModel, 3072, 8.3),
    "QwenImage21": Model(diffusers.QwenImage21Transformer2DModel, 4096, 8.8),
    "ZImage": Model(diffusers.ZImageTransformer2DModel, 3840, 4.0),
    "Flux2Klein": Model(diffusers.Flux2Transformer2DModel, 3072, 4.0, KLEIN_4B),
    "Flux2": Model(diffusers.Flux2Transformer2DModel, 6144, 24),
    # As if all its blocks were of the largest kind, which leaves room for the convolutions.
    "StableDiffusionXL": Model(diffusers.UNet2DConditionModel, 640, 0.8, SDXL),
}


def sums(*arguments):
    """GiB by part, on one device. The text encoder is gone before the others load."""
    config = load_config(PolicyConfig, arguments, "poca")
    generator = build(config.generator, "generator")
    model = MODELS[type(generator).__name__]
    with torch.device("meta"):
        generator.network = network = model.network(**model.settings or {})

    weights = 2 * network.num_parameters()
    if generator.bits < 16:
        layers = quantised_layers(network, generator.bits).values()
        weights -= (2 - BYTES[generator.bits]) * sum(layer.weight.numel() for layer in layers)
    ends = tuple(f".{target}" for target in config.lora.targets or generator.lora_targets())
    adapted = [layer for name, layer in network.named_modules() if f".{name}".endswith(ends)]
    lora = config.lora.rank * sum(layer.in_features + layer.out_features for layer in adapted)
    blocks = block_layers(network)
    if generator.offload == "all":
        weights -= 2 * sum(x.weight.numel() for block in blocks[1:] for x in block.values())

    tokens = generator.width * generator.height // 16**2 + TEXT_TOKENS
    passes = 1 if config.rollout.guidance == 1 or isinstance(generator, GuidanceAsInput) else 2
    block_input = config.micro_batch * tokens * model.width * 2
    parts = {
        "Network": weights / 2**30,
        "LoRA": LORA_BYTES * lora / 2**30,
        "Activations": block_input * (passes * len(blocks) + WORKING_SET) / 2**30,
    }
    encoder = 0 if generator.offload else 2e9 * model.encoder / 2**30
    return parts | {"Training": sum(parts.values()) + REST, "Encoding prompts": encoder + REST}


if __name__ == "__main__":
    runs = [sys.argv[1:]] if sys.argv[1:] else [[preset] for preset in PRESETS]
    table = {" ".join(run): sums(*run) for run in runs}
    print("| GiB |", " | ".join(next(iter(table.values()))), "|")
    for name, row in table.items():
        print(f"| `{name}` |", " | ".join(f"{value:.1f}" for value in row.values()), "|")
