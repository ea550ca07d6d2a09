"""What latent diffusion models share: cached prompts, guidance in one batch, and a VAE."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from rich.progress import track
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from common.console import console
from common.errors import require
from common.io.hub import check_source, model_folder
from common.io.weights import write_tensors
from common.processes import is_first_process
from common.seeds import seed_for
from common.text.prompts import Prompt
from common.training.ranks import my_share, wait_for_all
from poca.generators import Conditions, Loading
from poca.generators.checkpoints import load_model, pipeline_parts

DECODED_PIXELS = 256**2  # in one call of the VAE, which needs far more memory than the network
NEGATIVE = "negative."
ATTENTION = ["to_q", "to_k", "to_v", "to_out.0"]
JOINT_ATTENTION = [*ATTENTION, "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out"]


@dataclass
class LatentGenerator:
    """A subclass writes `embed`, `forward`, `lora_targets`, `latent_shape` and `schedule`."""

    pipeline: ClassVar[str]  # the diffusers class
    component: ClassVar[str] = "transformer"
    size_step: ClassVar[int] = 16

    path: str = ""  # a hub name or a folder
    size: int = 512
    negative_prompt: str = ""

    def __post_init__(self) -> None:
        check_source(self.path)
        require(
            self.size > 0 and self.size % self.size_step == 0,
            f"size must be a multiple of {self.size_step}, not {self.size}",
        )

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        """One prompt's conditions, as a batch of one. `encoder` is from `load_encoder`."""
        raise NotImplementedError

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        """One pass of the network."""
        raise NotImplementedError

    def prepare(self, prompt: Prompt) -> Prompt:
        # The model places its text freely, so OCR must look for it.
        return Prompt(prompt.prompt, prompt.text)

    def load(self, loading: Loading) -> Any:
        self.loading = loading
        self.open()
        self._cache_prompts()
        gc.collect()  # the text encoders must be gone before the network takes their room
        torch.cuda.empty_cache()
        self.network, self.vae = self.load_denoiser()
        self.vae.to(loading.device)
        return self.network

    def open(self) -> None:
        """Find the checkpoint."""
        from diffusers import DiffusionPipeline

        self.folder = model_folder(self.path, DiffusionPipeline.download)
        self._parts = pipeline_parts(self.folder, self.pipeline)
        self.scheduler = self._load_part("scheduler")

    def load_encoder(self) -> Any:
        """The stock pipeline with nothing but its text encoders."""
        import diffusers

        wanted = ("text_encoder", "tokenizer", "scheduler")
        parts = {
            name: self._load_part(name) if name.startswith(wanted) else None for name in self._parts
        }
        return getattr(diffusers, self.pipeline)(**parts).to(self.loading.device)

    def load_denoiser(self) -> tuple[Any, Any]:
        return self._load_part(self.component), self._load_part("vae")

    def _load_part(self, name: str) -> Any:
        kind = self._parts[name]
        if kind and issubclass(kind, torch.nn.Module):
            return load_model(kind, self.folder / name, self.loading.dtype)
        return kind and kind.from_pretrained(self.folder / name)

    def _cached_at(self, prompt: Prompt) -> Path:
        key = seed_for(self, self.loading.dtype, prompt.prompt, prompt.text)  # with all settings
        return self.loading.cache / f"{key:016x}.safetensors"

    @torch.no_grad()
    def _cache_prompts(self) -> None:
        """On disk: ten thousand T5 encodings take 40 GB. Each rank encodes its share."""
        prompts = [*self.loading.prompts, Prompt(self.negative_prompt, ())]
        files = list({self._cached_at(prompt): prompt for prompt in prompts}.items())
        missing = [(path, prompt) for path, prompt in my_share(files) if not path.exists()]
        encoder = self.load_encoder() if missing else None
        quiet = not missing or not is_first_process()
        for path, prompt in track(missing, "encoding prompts", console=console, disable=quiet):
            conditions = self.embed(encoder, prompt)
            write_tensors(path, {k: rows[0].cpu().clone() for k, rows in conditions.items()})
        wait_for_all()

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        prompts = [*prompts, Prompt(self.negative_prompt, ())]
        read = {prompt: load_file(self._cached_at(prompt)) for prompt in set(prompts)}
        conditions: Conditions = {}
        for name in read[prompts[0]]:
            rows = self.stack([read[prompt][name] for prompt in prompts])
            conditions |= {name: rows[:-1], NEGATIVE + name: rows[-1].expand_as(rows[:-1])}
        return conditions

    def stack(self, rows: list[Tensor]) -> Tensor:
        return pad_sequence(rows, batch_first=True)

    def predict(
        self, latents: Tensor, sigma: Tensor, conditions: Conditions, guidance: float
    ) -> Tensor:
        wanted = {name: rows for name, rows in conditions.items() if not name.startswith(NEGATIVE)}
        latents = latents.to(self.loading.dtype)
        if guidance == 1:
            return self.forward(latents, sigma, wanted).float()
        unwanted = {name: conditions.get(NEGATIVE + name, rows) for name, rows in wanted.items()}
        positive, negative = self.forward_both(latents, sigma, wanted, unwanted)
        return self.guide(positive.float(), negative.float(), guidance)

    def forward_both(
        self, latents: Tensor, sigma: Tensor, wanted: Conditions, unwanted: Conditions
    ) -> Sequence[Tensor]:
        both = {name: torch.cat([rows, unwanted[name]]) for name, rows in wanted.items()}
        return self.forward(torch.cat([latents, latents]), sigma.repeat(2), both).chunk(2)

    def guide(self, positive: Tensor, negative: Tensor, guidance: float) -> Tensor:
        return negative + guidance * (positive - negative)

    def decode(self, latents: Tensor) -> Tensor:
        parts = latents.split(max(DECODED_PIXELS // self.size**2, 1))
        return (torch.cat(list(map(self.run_vae, parts))).float() / 2 + 0.5).clamp(0, 1)

    def run_vae(self, latents: Tensor) -> Tensor:
        config = self.vae.config
        latents = latents / config.scaling_factor + (config.shift_factor or 0)
        return self.vae.decode(latents.to(self.vae.dtype)).sample

    @property
    def latent_side(self) -> int:
        return self.size // 2 ** (len(self.vae.config.block_out_channels) - 1)
