"""Qwen-Image and Qwen-Image-2512."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from common.text.prompts import Prompt
from poca.generators import Conditions
from poca.generators.latent import JOINT_ATTENTION
from poca.generators.packed import UnpaddedGenerator


@dataclass
class QwenImage(UnpaddedGenerator):
    pipeline: ClassVar[str] = "QwenImagePipeline"

    path: str = "Qwen/Qwen-Image"
    max_tokens: int = 1024

    def load_denoiser(self) -> tuple[Any, Any]:
        network, vae = super().load_denoiser()
        for layer in vae.decoder.modules():
            if isinstance(layer, nn.Conv3d):
                layer.forward = partial(_convolve_one_frame, layer)  # type: ignore[method-assign]
        return network, vae

    def lora_targets(self) -> list[str]:
        return [*JOINT_ATTENTION, "img_mlp.net.0.proj", "txt_mlp.net.0.proj"]

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        text, _ = encoder.encode_prompt(
            prompt.prompt, self.loading.device, max_sequence_length=self.max_tokens
        )
        return self.text_conditions(text)

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        text, mask = conditions["text"], conditions["mask"]
        return self.network(
            latents,
            encoder_hidden_states=text,
            encoder_hidden_states_mask=mask if mask.numel() else None,
            timestep=self.timestep(sigma),
            img_shapes=[[(1, *self.grid)]] * len(latents),
            return_dict=False,
        )[0]

    def guide(self, positive: Tensor, negative: Tensor, guidance: float) -> Tensor:
        guided = super().guide(positive, negative, guidance)
        return guided * positive.norm(dim=-1, keepdim=True) / guided.norm(dim=-1, keepdim=True)

    def run_vae(self, latents: Tensor) -> Tensor:
        return decode_frame(self.vae, self.unpack(latents))

    @property
    def vae_factor(self) -> int:
        return 2 ** len(self.vae.config.temperal_downsample)


def decode_frame(vae: Any, latents: Tensor) -> Tensor:
    """Normalised latents [N, C, h, w] through a VAE for video."""
    std, mean = latents.new_tensor([vae.config.latents_std, vae.config.latents_mean])[
        ..., None, None
    ]
    return vae.decode((latents * std + mean)[:, :, None].to(vae.dtype)).sample[:, :, 0]


def _convolve_one_frame(layer: nn.Conv3d, video: Tensor, _earlier_frames: None = None) -> Tensor:
    """The VAE is for video. Of a picture, two of its kernels' three slices see only padding."""
    frame = video[:, :, 0].contiguous(memory_format=torch.channels_last)
    return F.conv2d(frame, layer.weight[:, :, -1], layer.bias, padding="same")[:, :, None]
