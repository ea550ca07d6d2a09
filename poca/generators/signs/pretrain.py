"""Pretraining the embedded generator by flow matching, on painted signs of random text."""

import shutil
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from common.console import console
from common.errors import require, require_positive
from common.io.provenance import named
from common.processes import is_first_process
from common.runs.folder import claim, load_settings
from common.seeds import pick, rng_for
from common.text.characters import gb2312
from common.text.fonts import FONT_FOLDER, Face
from common.training.data import StepData
from common.training.harness import fit
from common.training.ranks import my_share
from common.training.supervised import SupervisedConfig, SupervisedModule
from poca.generators.checkpoints import load_model
from poca.generators.signs.generator import FIRST_STAGE
from poca.generators.signs.layout import draw_glyphs, draw_in_face, lay_out
from poca.generators.signs.network import SignNetwork, shifted
from poca.generators.signs.painter import paint_sign
from poca.generators.signs.style import Style

SIZE = 160
_LETTERS = string.ascii_lowercase + "aaeeeiioounrstlc"  # roughly as often as in English


@dataclass
class PretrainConfig(SupervisedConfig):
    out: str = "runs/signs-one-face"
    steps: int = 12_000
    batch_size: int = 16
    eval_every: int = 1000
    width: int = 64
    inner_blocks: int = 3
    start_from: str | None = None  # a generator's folder, in place of random weights
    hints: list[float] = field(default_factory=lambda: [4, 5, 5, 6, 6, 7, 7, 8, 8, 10, 12, 16])
    # Font files that signs are lettered in, each as often as the bundled face. The hint is always
    # in the bundled face. A bare name is looked for where `make fonts` puts them.
    typefaces: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "width", "inner_blocks")
        require(self.hints and min(self.hints) >= 2, "hints must be at least 2 pixels per em")
        for face in self.faces():
            require(face.path.is_file(), f"typefaces: {face.path} is missing; run `make fonts`")

    def faces(self) -> list[Face]:
        paths = (
            Path(name) if Path(name).exists() else FONT_FOLDER / name for name in self.typefaces
        )
        return list(map(Face, paths))


def random_line(rng: np.random.Generator) -> str:
    """No real words: those are left for post-training and its held-out prompts."""
    if rng.random() < 0.3:
        word = "".join(pick(rng, _LETTERS) for _ in range(rng.integers(3, 11)))
        letters = list(pick(rng, [word.upper(), word.upper(), word.title(), word]))
    else:
        count = pick(rng, [2, 3, 4, 4, 4, 4, 4, 4, 5, 6, 8])
        letters = [pick(rng, gb2312(1 if rng.random() < 0.85 else 2)) for _ in range(count)]
    if rng.random() < 0.25:
        letters[rng.integers(1, len(letters))] = pick(rng, string.digits + "     !&-.'%，！")
    return "".join(letters).strip()


def draw_example(config: PretrainConfig, *key: object) -> dict[str, np.ndarray]:
    rng = rng_for("sign", *key)
    style, resolution = Style.random(rng), pick(rng, config.hints)
    lines = lay_out([random_line(rng) for _ in range(pick(rng, [1, 2, 2, 2]))], SIZE)
    ink, hint = draw_glyphs(lines, SIZE, resolution)
    if config.typefaces and (face := pick(rng, [None, *config.faces()])):
        ink = draw_in_face(lines, SIZE, face)
    return {
        "picture": 2 * paint_sign(style, ink, rng).transpose(2, 0, 1).astype(np.float32) - 1,
        "noise": rng.standard_normal((3, *ink.shape), np.float32),
        # Sampling always starts at level 1, so that level gets extra weight.
        "level": np.array(min(rng.uniform(0.04, 1.04), 1), np.float32),
        "hint": hint[None],
        "hint_resolution": np.array(resolution, np.float32),
        "style": np.array(style.indices()),
    }


class SignData(StepData[dict[str, Tensor]]):
    def __init__(self, config: PretrainConfig) -> None:
        super().__init__(config.steps, config.seed, workers=config.workers)
        self.config = config

    def make_batch(self, step: int) -> dict[str, Tensor]:
        rows = my_share(range(self.config.batch_size))
        return default_collate([draw_example(self.config, self.seed, step, row) for row in rows])


class SignPretraining(SupervisedModule):
    config: PretrainConfig

    def __init__(self, config: PretrainConfig) -> None:
        super().__init__(SignData(config), config, losses=["flow"])
        if config.start_from:
            self.network = load_model(SignNetwork, Path(config.start_from), torch.float32)
            self.network.train().requires_grad_(True)
        else:
            self.network = SignNetwork(config.width, config.inner_blocks)
        self.network.to(memory_format=torch.channels_last)

    def _flow_loss(self, batch: dict[str, Tensor]) -> Tensor:
        sigma = shifted(batch["level"])
        noisy = torch.lerp(batch["picture"], batch["noise"], sigma[:, None, None, None])
        clean = self.network(noisy, sigma, batch["hint"], batch["hint_resolution"], batch["style"])
        # The velocity's error is the picture's over sigma; the floor keeps low noise from ruling.
        errors = (clean.float() - batch["picture"]).square().mean((1, 2, 3))
        return (errors / sigma.clamp(min=0.4).square()).mean()

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"flow": self._flow_loss(batch)}

    def evaluate(self) -> dict[str, float]:
        batch = default_collate([draw_example(self.config, "held out", row) for row in range(64)])
        return {
            "flow": self._flow_loss(self.transfer_batch_to_device(batch, self.device, 0)).item()
        }


def pretrain(arguments: Sequence[str]) -> None:
    config = load_settings(PretrainConfig, arguments, presets="generator")
    faces = [face.path for face in config.faces()]
    with claim(config, {"start_from": named(config.start_from), "typefaces": faces}):
        torch.manual_seed(config.seed)
        module = SignPretraining(config)
        fit(module, config)
        if is_first_process():
            folder = Path(config.out) / "generator"
            module.network.half().to(memory_format=torch.contiguous_format).save_pretrained(folder)
            if config.start_from:
                shutil.copytree(config.start_from, folder / FIRST_STAGE, dirs_exist_ok=True)
            console.print(f"Use it with generator.path={folder}")
