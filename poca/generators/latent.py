"""What latent diffusion models share: cached prompts, guidance in one batch, and a VAE."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from rich.progress import track
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from common.console import console
from common.errors import require
from common.io.hub import check_source, model_folder
from common.io.provenance import fingerprint, key_of
from common.io.weights import write_tensors
from common.processes import is_first_process
from common.text.prompts import Prompt
from common.training.ranks import my_share, wait_for_all
from poca.generators import Conditions, Loading
from poca.generators.checkpoints import load_model, part_class, part_files, read_index, weight_files
from poca.generators.memory import offload_blocks, offload_encoder, quantization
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
    may_change: ClassVar[tuple[str, ...]] = ("offload",)  # on resume

    path: str = ""  # a hub name or a folder
    negative_prompt: str = ""  # for prompts that have none of their own
    bits: int = 16  # 8 or 4 quantises the frozen network; 16 leaves it at trainer.precision
    # What stays in main memory, and visits the device layer by layer: "all" adds the network.
    offload: Literal["encoders", "all"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_source(self.path)
        require(self.bits in (4, 8, 16), f"bits must be 4, 8 or 16, not {self.bits}")
        require(
            self.bits == 16 or self.offload != "all",
            "a quantised network cannot be offloaded; set offload=encoders, or bits=16",
        )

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
        require(
            not loading.network_device or (self.bits == 16 and self.offload != "all"),
            "a quantised or offloaded network cannot be sharded; set trainer.strategy=ddp",
        )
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

        folder = model_folder(self.path, DiffusionPipeline.download)
        if (folder / self.component).is_dir() and not weight_files(folder / self.component)[1]:
            # Some are published in half precision only.
            return model_folder(self.path, partial(DiffusionPipeline.download, variant="fp16"))
        return folder

    @cached_property
    def index(self) -> dict[str, Any]:
        return read_index(self.folder, self.pipeline)

    def _parts(self, *starts: str) -> list[str]:
        return [name for name, entry in self.index.items() if name.startswith(starts) and entry[0]]

    def _files(self, *starts: str) -> list[Path]:
        parts = sorted(self._parts(*starts))
        return [path for name in parts for path in part_files(self.folder / name)]

    def sources(self) -> list[Path]:
        return [*self.encoder_sources(), *self._files(self.component, "vae")]

    def encoder_sources(self) -> list[Path]:
        return [self.folder / "model_index.json", *self._files(*ENCODER_PARTS)]

    def open(self) -> None:
        self.scheduler = self.load_part("scheduler")

    def load_encoder(self) -> Any:
        """The stock pipeline with nothing but its text encoders."""
        import diffusers

        pipeline = getattr(diffusers, self.pipeline)
        absent = dict.fromkeys(pipeline._get_signature_keys(pipeline)[0])
        device = None if self.offload else self.loading.device
        parts = {name: self.load_part(name, device) for name in self._parts(*ENCODER_PARTS)}
        for part in parts.values():
            if self.offload and isinstance(part, torch.nn.Module):
                offload_encoder(part, self.loading.device)
        return pipeline(**absent | parts)

    def load_denoiser(self) -> tuple[Any, Any]:
        name, device = self.component, self.loading.network_device or self.loading.device
        if self.bits < 16:
            config = quantization(self._part_class(name), self.folder / name, self.bits)
            # diffusers takes a named CPU for offloading, and leaves the weights there whole.
            place = None if device.type == "cpu" else device
            network = self.load_part(name, place, quantization_config=config)
        elif self.offload == "all":
            offload_blocks(network := self.load_part(name), device)
        else:
            network = self.load_part(name, device)
        return network, self.load_part("vae")

    def _part_class(self, name: str) -> Any:
        require(name in self._parts(name), f"{self.folder}/model_index.json lists no {name}")
        return part_class(self.index[name])

    def load_part(self, name: str, device: torch.device | None = None, **options: Any) -> Any:
        kind = self._part_class(name)
        if issubclass(kind, torch.nn.Module):
            return load_model(kind, self.folder / name, self.loading.dtype, device, **options)
        return kind.from_pretrained(self.folder / name)

    def _cached_at(self, prompt: Prompt) -> Path:
        key = key_of([self._encoded_by, prompt.prompt, prompt.text])
        return self.loading.cache / f"{key}.safetensors"

    def _negative_of(self, prompt: Prompt) -> Prompt:
        own = prompt.negative_prompt
        return Prompt(self.negative_prompt if own is None else own)

    @torch.no_grad()
    def _cache_prompts(self) -> None:
        """On disk: ten thousand T5 encodings take 40 GB. Each rank encodes its share."""
        names = {field.name for field in fields(self)} - {"path", *self.may_change}
        settings = {name: getattr(self, name) for name in names}
        weights = fingerprint(*self.encoder_sources())
        self._encoded_by = key_of([type(self).__name__, settings, self.loading.dtype, weights])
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
