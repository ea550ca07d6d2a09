"""What latent diffusion models share: cached prompts, guidance in one batch, and a VAE."""

import gc
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from rich.progress import track
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from common.console import console
from common.errors import require
from common.io.hub import check_source, model_folder
from common.io.weights import fingerprint_files, write_tensors
from common.processes import is_first_process
from common.seeds import seed_for
from common.text.prompts import Prompt
from common.training.ranks import my_share, wait_for_all
from poca.generators import Conditions, Loading
from poca.generators.checkpoints import load_model, part_class, part_files, read_index
from poca.generators.sizes import AnySize

DECODED_PIXELS = 256**2  # in one call of the VAE, which needs far more memory than the network
NEGATIVE = "negative."
ENCODER_PARTS = "text_encoder", "tokenizer", "processor", "scheduler"  # how their names start
ATTENTION = ["to_q", "to_k", "to_v", "to_out.0"]
JOINT_ATTENTION = [*ATTENTION, "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out"]


@dataclass
class LatentGenerator(AnySize):
    """A subclass writes `embed`, `forward`, `lora_targets`, `latent_shape` and `schedule`."""

    pipeline: ClassVar[str]  # the diffusers class
    component: ClassVar[str] = "transformer"

    path: str = ""  # a hub name or a folder
    negative_prompt: str = ""  # for prompts that have none of their own

    def __post_init__(self) -> None:
        super().__post_init__()
        check_source(self.path)

    def embed(self, encoder: Any, prompt: Prompt) -> Conditions:
        """One prompt's conditions, as a batch of one. `encoder` is from `load_encoder`."""
        raise NotImplementedError

    def forward(self, latents: Tensor, sigma: Tensor, conditions: Conditions) -> Tensor:
        """One pass of the network."""
        raise NotImplementedError

    def prepare(self, prompt: Prompt) -> Prompt:
        self.sized_for(prompt)
        return replace(prompt, polygons=None)  # the model places its text, so OCR must look for it

    def load(self, loading: Loading) -> Any:
        self.loading = loading
        self.open()
        self._cache_prompts()
        gc.collect()  # the text encoders must be gone before the network takes their room
        torch.cuda.empty_cache()
        self.network, self.vae = self.load_denoiser()
        self.vae.to(loading.device)
        return self.network

    @cached_property
    def folder(self) -> Path:
        from diffusers import DiffusionPipeline

        return model_folder(self.path, DiffusionPipeline.download)

    @cached_property
    def index(self) -> dict[str, Any]:
        return read_index(self.folder, self.pipeline)

    def _parts(self, *starts: str) -> list[str]:
        return [name for name, entry in self.index.items() if name.startswith(starts) and entry[0]]

    def files(self) -> list[Path]:
        """All that the base model is read from."""
        parts = sorted(self._parts(*ENCODER_PARTS, self.component, "vae"))
        return [path for name in parts for path in part_files(self.folder / name)]

    def fingerprint(self) -> str:
        return fingerprint_files(self.files())

    def open(self) -> None:
        self.scheduler = self.load_part("scheduler")

    def load_encoder(self) -> Any:
        """The stock pipeline with nothing but its text encoders."""
        import diffusers

        pipeline = getattr(diffusers, self.pipeline)
        absent = dict.fromkeys(pipeline._get_signature_keys(pipeline)[0])
        parts = {
            name: self.load_part(name, self.loading.device) for name in self._parts(*ENCODER_PARTS)
        }
        return pipeline(**absent | parts)

    def load_denoiser(self) -> tuple[Any, Any]:
        device = self.loading.network_device or self.loading.device
        return self.load_part(self.component, device), self.load_part("vae")

    def load_part(self, name: str, device: torch.device | None = None) -> Any:
        require(name in self._parts(name), f"{self.folder}/model_index.json lists no {name}")
        kind = part_class(self.index[name])
        if issubclass(kind, torch.nn.Module):
            return load_model(kind, self.folder / name, self.loading.dtype, device)
        return kind.from_pretrained(self.folder / name)

    def _cached_at(self, prompt: Prompt) -> Path:
        key = seed_for(self._encoded_by, json.dumps([prompt.prompt, prompt.text]))
        return self.loading.cache / f"{key:016x}.safetensors"

    def _negative_of(self, prompt: Prompt) -> Prompt:
        own = prompt.negative_prompt
        return Prompt(self.negative_prompt if own is None else own)

    @torch.no_grad()
    def _cache_prompts(self) -> None:
        """On disk: ten thousand T5 encodings take 40 GB. Each rank encodes its share."""
        settings = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "path"}
        maker = [type(self).__qualname__, settings, self.loading.dtype, self.fingerprint()]
        self._encoded_by = json.dumps(maker, sort_keys=True, default=str)
        prompts = [*self.loading.prompts, *map(self._negative_of, self.loading.prompts)]
        files = list({self._cached_at(prompt): prompt for prompt in prompts}.items())
        missing = [(path, prompt) for path, prompt in my_share(files) if not path.exists()]
        encoder = self.load_encoder() if missing else None
        quiet = not missing or not is_first_process()
        for path, prompt in track(missing, "encoding prompts", console=console, disable=quiet):
            conditions = self.embed(encoder, prompt)
            write_tensors(path, {k: rows[0].cpu().clone() for k, rows in conditions.items()})
        wait_for_all()

    def encode(self, prompts: Sequence[Prompt]) -> Conditions:
        count = len(prompts)
        paths = list(map(self._cached_at, [*prompts, *map(self._negative_of, prompts)]))
        read = {path: load_file(path) for path in set(paths)}
        conditions: Conditions = {}
        for name in read[paths[0]]:
            rows = self.stack([read[path][name] for path in paths])
            conditions |= {name: rows[:count], NEGATIVE + name: rows[count:]}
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
        width, height = self.picture_size
        parts = latents.split(max(DECODED_PIXELS // (width * height), 1))
        # Recomputed in a backward pass, so that only one part's activations are ever held.
        pictures = torch.cat([checkpoint(self.run_vae, x, use_reentrant=False) for x in parts])
        require(
            width == height or pictures.shape[2:] == (height, width),
            f"{type(self).__name__} cannot draw {width}×{height}: its latent_shape is square",
        )
        return (pictures.float() / 2 + 0.5).clamp(0, 1)

    def run_vae(self, latents: Tensor) -> Tensor:
        """Pictures [N, 3, H, W] in [-1, 1]."""
        config = self.vae.config
        latents = latents / config.scaling_factor + (config.shift_factor or 0)
        return self.vae.decode(latents.to(self.vae.dtype)).sample

    @property
    def vae_factor(self) -> int:
        """Pixels along one side of a latent's cell."""
        return 2 ** (len(self.vae.config.block_out_channels) - 1)

    @property
    def latent_size(self) -> tuple[int, int]:
        """Rows and columns."""
        width, height = self.picture_size
        return height // self.vae_factor, width // self.vae_factor

    @property
    def latent_side(self) -> int:
        """For a generator that draws only squares."""
        return self.latent_size[1]
