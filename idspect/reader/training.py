"""Training the IDS reader on IDSynth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn import functional as F

from common.console import console
from common.errors import require, require_between, require_positive
from common.io.provenance import named
from common.processes import is_first_process
from common.runs.folder import claim, load_settings
from common.runs.report import draw_report, print_before_after
from common.seeds import pick, rng_for
from common.training.curriculum import Curriculum, CurriculumConfig
from common.training.harness import fit
from common.training.ranks import map_shared
from common.training.supervised import SupervisedConfig, SupervisedModule
from idspect.lexicon.ids import FAULT
from idspect.lexicon.table import load_lexicon
from idspect.reader.data import ReaderData
from idspect.reader.evaluation import measure_lines, synthetic_sets
from idspect.reader.examples import Example, load_examples
from idspect.reader.model import WEIGHTS_NAME, Reader, ReaderConfig, find_weights
from idspect.synth.lines import IDSynth, SynthConfig, draw_line

CRITIC_WEIGHT = 0.3  # its one verdict a glyph, against the mean over about fourteen tokens


@dataclass
class ReaderTrainingConfig(SupervisedConfig):
    """The defaults are the `quick` preset."""

    out: str = "runs/reader"
    steps: int = 3000
    batch_size: int = 96  # windows
    eval_every: int = 1000
    eval_lines: int = 100  # in each set
    label_smoothing: float = 0.0
    lines: int | None = None  # the size of the data set; null never repeats a line
    looks: int = 1  # scenes that each line appears in
    start_from: str | None = None  # weights or a run; null is random weights
    lexicon: str | None = None  # an IDS.TXT, in place of the packaged table
    reader: ReaderConfig = field(default_factory=ReaderConfig)
    synth: SynthConfig = field(default_factory=lambda: SynthConfig(alphabet="gb2312"))
    examples: str | None = None  # labelled glyphs of a real generator; see docs/reader.md
    curriculum: CurriculumConfig | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "eval_lines", "looks", *([] if self.lines is None else ["lines"]))
        require_between(self, 0, 0.5, "label_smoothing")
        require(
            not self.reader.line_width or (self.synth.max_tokens or 1e9) <= self.reader.max_tokens,
            "a whole-line reader needs synth.max_tokens, no larger than reader.max_tokens",
        )
        require(
            not (self.reader.line_width and self.synth.damage_share),
            "a whole-line reader cannot learn damage; set synth.damage_share=0",
        )
        adaptive = self.curriculum and self.curriculum.adaptive
        require(not adaptive, "curriculum.adaptive is for post-training only")
        require(self.synth.damage_share or not self.examples, "examples need synth.damage_share")


class ReaderTraining(SupervisedModule):
    config: ReaderTrainingConfig

    def __init__(
        self, config: ReaderTrainingConfig, synth: IDSynth, examples: Sequence[Example]
    ) -> None:
        fault = [FAULT] if config.synth.damage_share else []
        reader = Reader(config.reader, [*synth.lexicon.vocabulary, *fault])
        if config.start_from:
            reader.start_from(Reader.load(config.start_from))
        data = ReaderData(config, synth, reader, config.lines, config.looks, examples)
        parts = {"tokens": reader.decoder, "boxes": reader.locator, "sound": reader.critic}
        super().__init__(data, config, losses=[name for name, part in parts.items() if part])
        self.reader, self.synth = reader, synth
        self.held_out_sets = synthetic_sets(synth, config.eval_lines)

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        reader, smoothing = self.reader, self.config.label_smoothing
        memory = reader.encoder(batch["windows"])
        losses = {"tokens": reader.token_loss(memory, batch["targets"], smoothing)}
        if reader.locator:
            losses["boxes"] = reader.locator.loss(batch["strips"], batch["columns"])
        if reader.critic:
            verdicts = F.binary_cross_entropy_with_logits(reader.critic(memory), batch["sound"])
            losses["sound"] = CRITIC_WEIGHT * verdicts
        return losses

    def evaluate(self) -> dict[str, float]:
        return {
            f"{name}_{kind}": value
            for name, lines in self.held_out_sets.items()
            for kind, value in measure_lines(self.reader, lines, self.synth.lexicon).items()
        }

    def score_items(self, items: Sequence[int], samples: int) -> list[float]:
        """For the curriculum: the token similarity of a line that repeats the character."""
        synth = self.synth

        def score(batch: Sequence[int]) -> list[float]:
            lines = []
            for item in batch:
                rng, character = rng_for(synth.seed, "difficulty", item), synth.alphabet[item]
                face = pick(rng, [face for face in synth.faces if character in face.characters])
                lines.append(draw_line(character * samples, face, rng, clean=False))
            read = iter(self.reader.read_tokens([line.picture for line in lines if line]))
            similarity, decompose = Levenshtein.normalized_similarity, synth.lexicon.decompose
            return [similarity(next(read), decompose(line.text)) if line else 0 for line in lines]

        self.eval()
        scores = map_shared(score, items, batch_size=256)
        self.train()
        return scores


def configure(arguments: Sequence[str]) -> ReaderTrainingConfig:
    return load_settings(ReaderTrainingConfig, arguments, presets="reader")


def train(arguments: Sequence[str]) -> None:
    config = configure(arguments)
    synth = IDSynth(config.synth, load_lexicon(config.lexicon), config.seed)
    examples = load_examples(Path(config.examples)) if config.examples else []
    sources = {
        "synth.fonts": synth.sources(),
        "lexicon": named(config.lexicon),
        "examples": [*named(config.examples), *(example.path for example in examples)],
        "start_from": [find_weights(config.start_from)] if config.start_from else [],
    }
    with claim(config, sources) as folder:
        if is_first_process():
            console.print(f"IDSynth: {len(synth.alphabet)} characters in {len(synth.faces)} faces")
        torch.manual_seed(config.seed)
        module = ReaderTraining(config, synth, examples)
        callbacks = []
        if config.curriculum:
            callbacks.append(Curriculum(config.curriculum, module, config.batch_size))
        summary = fit(module, config, callbacks)
        if is_first_process():
            module.reader.save(folder / WEIGHTS_NAME)
            draw_report(folder, {"loss": "loss/", "exact IDS, held out": "eval/.*_exact"})
            print_before_after(summary)
            console.print(f"Use it with --reader {folder}")
