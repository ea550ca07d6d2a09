"""Training the verifier's head on stored evidence, and then its fusion."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from common.console import console
from common.errors import require
from common.io.files import write_json
from common.ocr.engine import shared_ocr
from common.runs.folder import claim, load_settings
from common.runs.report import draw_report, print_before_after
from common.seeds import rng_for
from common.training.data import StepData
from common.training.harness import fit
from common.training.supervised import SupervisedConfig, SupervisedModule
from idspect.fitting.examples import Examples, ExamplesConfig, load_examples
from idspect.fitting.fusion import fit_fusion, measure_catches
from idspect.synth.specimens import FAULT_SHARES, KINDS
from idspect.verifier.model import GRIDS, LETTER, WEIGHTS_NAME, Verifier
from idspect.verifier.views import References

# This share of ideographs is compared with one of the nearest other characters, such as 未 with 末.
MISMATCHED, NEAREST = 0.08, 4


@dataclass
class VerifierConfig(SupervisedConfig):
    out: str = "runs/verifier"
    steps: int = 4000
    batch_size: int = 128
    lr: float = 3e-3
    weight_decay: float = 0.1
    eval_every: int = 2000
    checkpoint_every: int = 1000
    examples: ExamplesConfig = field(default_factory=ExamplesConfig)
    without: list[str] = field(default_factory=list)  # kinds of fault that do not train

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.trainer.ranks == 1, "the verifier trains in one process")
        known = ", ".join(FAULT_SHARES)
        require({*self.without} < {*FAULT_SHARES}, f"without: name some, not all, of {known}")


class Compared:
    """Examples, each with the view of its character in print."""

    def __init__(self, examples: Examples, references: References) -> None:
        self.examples = examples
        keys, self.rows = examples["reference"].unique(dim=0, return_inverse=True)
        self.references = references([(chr(code), bool(lying)) for code, lying in keys.tolist()])

    @torch.no_grad()
    def head_odds(self, verifier: Verifier) -> Tensor:
        device, parts = verifier.fusion.device, torch.arange(len(self.rows)).split(256)
        pairs = ((self.examples["views"][x], self.references[self.rows[x]]) for x in parts)
        return torch.cat([verifier(a.to(device), b.to(device)).cpu() for a, b in pairs])


class Pairs(StepData[dict[str, Tensor]]):
    def __init__(self, config: VerifierConfig, compared: Compared) -> None:
        super().__init__(config.steps, config.seed)
        self.compared, self.batch_size = compared, config.batch_size
        left_out = [KINDS.index(kind) for kind in config.without]
        self.usable = np.flatnonzero(~np.isin(compared.examples["label"], left_out))
        shapes = compared.references[:, -GRIDS[1][0] * GRIDS[1][1] ** 2 :].float()
        shapes = F.normalize(shapes - shapes.mean(0))
        ranked = [
            (part @ shapes.T).topk(min(NEAREST + 1, len(shapes)))[1] for part in shapes.split(512)
        ]
        self.nearest = torch.cat(ranked)[:, 1:]

    def make_batch(self, step: int) -> dict[str, Tensor]:
        rng, compared = rng_for(self.seed, "pairs", step), self.compared
        chosen = torch.from_numpy(rng.choice(self.usable, self.batch_size))
        rows = compared.rows[chosen]
        is_glyph = compared.examples["kinds"][chosen] != LETTER  # a letter has several right forms
        is_swapped = is_glyph & torch.from_numpy(rng.random(len(rows)) < MISMATCHED)
        given = torch.where(
            is_swapped,
            self.nearest[rows, rng.integers(self.nearest.shape[1], size=len(rows))],
            rows,
        )
        return {
            "views": compared.examples["views"][chosen],
            "references": compared.references[given],
            "sound": ((compared.examples["label"][chosen] == 0) & (given == rows)).float(),
        }


class VerifierTraining(SupervisedModule):
    def __init__(
        self, config: VerifierConfig, verifier: Verifier, training: Compared, held_out: Compared
    ) -> None:
        super().__init__(Pairs(config, training), config, losses=["sound"])
        self.verifier, self.held_out = verifier, held_out

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        odds = self.verifier(batch["views"], batch["references"])
        return {"sound": F.binary_cross_entropy_with_logits(odds, batch["sound"])}

    def evaluate(self) -> dict[str, float]:
        return measure_catches(self.held_out.head_odds(self.verifier), self.held_out.examples)


def train(arguments: Sequence[str]) -> None:
    config = load_settings(VerifierConfig, arguments, presets="verifier")
    with claim(config, config.examples.sources()) as folder:
        references = References(shared_ocr(), kept=2**16)
        sets = {name: Compared(x, references) for name, x in load_examples(config.examples).items()}
        torch.manual_seed(config.seed)
        verifier, calibration, test = Verifier(), sets["calibration"], sets["test"]
        summary = fit(VerifierTraining(config, verifier, sets["training"], calibration), config)
        fit_fusion(verifier.cpu().eval(), calibration.head_odds(verifier), calibration.examples)
        verifier.save(folder / WEIGHTS_NAME)

        head, clues = test.head_odds(verifier), test.examples["clues"]
        fused = verifier.fuse(head, clues, test.examples["kinds"])
        judges = {"ocr": clues[:, 1], "head": head, "fused": fused}
        caught = {name: measure_catches(odds, test.examples) for name, odds in judges.items()}
        write_json(folder / "test.json", caught)
        draw_report(folder, {"loss": "loss/", "faults caught, held out": "eval/"})
        print_before_after(summary)
        console.print(f"Use it with --verifier {folder}. On unseen fonts: {folder / 'test.json'}")
