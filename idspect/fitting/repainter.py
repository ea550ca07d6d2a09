"""Training the diffusion model that makes pseudo-characters for the verifier to learn from."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from common.io.weights import write_tensors
from common.processes import is_first_process
from common.runs.folder import claim, load_settings
from common.runs.report import print_before_after
from common.seeds import pick, rng_for
from common.text.characters import gb2312
from common.training.data import StepData
from common.training.harness import fit
from common.training.ranks import my_share
from common.training.supervised import SupervisedConfig, SupervisedModule
from idspect.synth.faces import draw_ink, find_faces
from idspect.synth.repainter import INSIDE, REPAINTER_FILE, SIDE, Repainter, conceal

LATIN_SHARE = 0.12


@dataclass
class RepainterConfig(SupervisedConfig):
    out: str = "runs/repainter"
    steps: int = 3000
    eval_every: int = 1000
    lr: float = 4e-3
    fonts: str | None = None  # a folder; by default the one that `make fonts` fills


class Holes(StepData[dict[str, Tensor]]):
    def __init__(self, config: RepainterConfig) -> None:
        super().__init__(config.steps, config.seed, workers=config.workers)
        self.faces, self.batch_size = find_faces(config.fonts), config.batch_size

    def make_batch(self, step: int) -> dict[str, Tensor]:
        rows = [self._row(rng_for(self.seed, step, n)) for n in my_share(range(self.batch_size))]
        return torch.utils.data.default_collate(rows)

    def _row(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        characters = string.ascii_letters + string.digits
        character = pick(rng, characters if rng.random() < LATIN_SHARE else gb2312(1))
        ink = draw_ink(pick(rng, self.faces), character)[INSIDE]
        return {
            "ink": ink[None] / np.float32(255),
            "given": conceal(ink, rng),
            "noise": rng.standard_normal((1, SIDE, SIDE), np.float32),
            "sigma": np.sqrt(rng.random((), np.float32)),  # strokes are chosen at high levels
        }


class RepainterTraining(SupervisedModule):
    def __init__(self, config: RepainterConfig) -> None:
        super().__init__(Holes(config), config, losses=["ink"])
        self.repainter = Repainter()

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        ink, sigma, given = batch["ink"], batch["sigma"], batch["given"]
        noisy = torch.lerp(2 * ink - 1, batch["noise"], sigma[:, None, None, None])
        logits, hole = self.repainter(noisy, sigma, given), given[:, 1:2]
        return {"ink": F.binary_cross_entropy_with_logits(logits, ink, hole) / hole.mean()}

    def evaluate(self) -> dict[str, float]:
        batch = self.transfer_batch_to_device(self.data.make_batch(-1), self.device, 0)
        return {"loss": float(self.losses(batch)["ink"])}


def train(arguments: Sequence[str]) -> None:
    config = load_settings(RepainterConfig, arguments, presets="repainter")
    with claim(config, {"fonts": [face.path for face in find_faces(config.fonts)]}) as folder:
        torch.manual_seed(config.seed)
        module = RepainterTraining(config)
        summary = fit(module, config)
        if is_first_process():
            weights = {k: v.contiguous() for k, v in module.repainter.state_dict().items()}
            write_tensors(folder / REPAINTER_FILE, weights)
            print_before_after(summary)
