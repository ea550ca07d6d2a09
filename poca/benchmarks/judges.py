"""Who looks at a benchmark's pictures, and how what they say becomes scores."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from common.batches import batched_by
from common.config.hardware import default_device
from common.config.parts import TARGET, Component, build
from common.config.run import TrainerConfig
from common.errors import require
from common.io.endpoint import CallFailed, Endpoint, Server
from common.io.files import read_text
from common.io.jobs import Journal
from common.io.provenance import fingerprint, sources_of
from common.ocr.detection import as_batch
from common.ocr.pictures import to_array, to_pil
from common.text.characters import ned, normalize
from common.text.prompts import Prompt
from poca.benchmarks import scores
from poca.benchmarks.anyword import SIDE
from poca.benchmarks.config import EvalConfig
from poca.benchmarks.files import Benchmark
from poca.benchmarks.pictures import Shot
from poca.rewards import needs_text, score

# By name, a sum and what it is divided by. Over pictures, both are added up.
Tallies = dict[str, tuple[float, float]]
VALUES_PER_BATCH = 2**26
NOTHING = "No text recognized"
TRANSCRIBE = (
    "Write out the text in this image and nothing else, without repeating yourself. "
    f"If there is none, answer '{NOTHING}'."
)
MARK_FAULTS = """Transcribe all the text in this generated image.
For a Chinese character or a letter whose strokes are extra, missing or distorted, write <#>.
For a whole English word that is too malformed to read, write <###>.
Answer in JSON: {"recognized_text": "the transcript, with these markers"}"""
ANYTEXT_MEASURES: dict[str, Component | None] = {
    "clip": {TARGET: "poca.rewards.clip.ClipScore", "whole_prompt": False},
    "hps": {TARGET: "poca.rewards.clip.HpsScore"},
}
_TAKEN = "picture id prompt text model judges errors readings transcript marked_transcript".split()


@dataclass(frozen=True)
class Judge:
    name: str  # in the results
    origin: object  # all of its own that its answers depend on
    look: Callable[[Sequence[Shot]], list]  # its answers, as JSON can hold them
    tally: Callable[[Shot, Any], Tallies]  # of an answer, or of None where there is none
    threads: int | None = None  # of calls to a server, with one picture each
    needs_text: bool = True
    part: object = None

    def answer(self, shots: Mapping[str, Shot], answers: Journal, title: str) -> dict[str, str]:
        """Adds those that are lacking. Returns why any failed."""
        if not self.threads:
            answers.fill_in_batches(shots, self.look, title)
        return answers.fill(shots, lambda shot: self.look([shot])[0], self.threads or 1, title)

    def load(self, prompts: Sequence[Prompt]) -> None:
        if hasattr(self.part, "load"):
            own = [prompt for prompt in prompts if prompt.text or not self.needs_text]
            self.part.load(own, default_device(TrainerConfig()))


def choose_judges(
    benchmark: Benchmark, config: EvalConfig, picture_measures: Mapping[str, Component | None]
) -> dict[str, Judge]:
    usual: Mapping[str, Component | None] = {}
    if benchmark.kind == "prompts":
        judges = {"readings": _line_reader(config, is_anytext=False)}
        usual = {"idspect": config.judge, **picture_measures}
    elif benchmark.kind == "AnyText-benchmark":
        judges, usual = {"readings": _line_reader(config, is_anytext=True)}, ANYTEXT_MEASURES
    else:
        judges = _transcribers(benchmark, config)
    measures = config.measures_over(usual)
    for name in measures:
        is_free = name not in (*_TAKEN, "sen_acc", "ned", "avg", "qua", "sem")
        require(is_free, f"measures.{name}: the results use that name already")
    return judges | {name: _measure(name, part) for name, part in measures.items()}


def _transcribers(benchmark: Benchmark, config: EvalConfig) -> dict[str, Judge]:
    """A picture without an answer counts as one without text, so a failure never raises a score."""

    def average(shot: Shot, transcript: str | None) -> Tallies:
        reference = " ".join(shot.case.prompt.text)
        return {"avg": scores.longtext_counts(transcript or "", reference, benchmark.chinese)}

    def pecker(shot: Shot, transcript: str | None) -> Tallies:
        semantic = scores.semantic(transcript or "", shot.case.target)
        quality = (scores.quality(transcript or ""), 1) if can_mark else (0, 0)
        return {"qua": quality, "sem": (semantic, 1)}

    # The Inspector marks only ideographs, so any English picture would get full marks from it.
    can_mark = benchmark.chinese or config.pecker or config.judge[TARGET] != "idspect.Inspector"
    judges = {}
    local = build(config.judge, "judge", ["transcribe"])

    def transcribing(marks_faults: bool) -> Callable[[Sequence[Shot]], list[str]]:
        return lambda shots: [local.transcribe(shot.path, marks_faults) for shot in shots]

    if endpoint := config.transcriber:
        endpoint.max_tokens = endpoint.max_tokens or 1024
        file = config.transcriber_instruction
        judges["transcript"] = _remote(endpoint, file, TRANSCRIBE, _plain, average)
    elif benchmark.kind == "LongText-Bench":
        judges["transcript"] = _local(config.judge, local, transcribing(False), average)
    if endpoint := config.pecker:
        endpoint.max_tokens = endpoint.max_tokens or 2048
        endpoint.options.setdefault("repetition_penalty", 1.2)
        file = config.pecker_instruction
        marked = _remote(endpoint, file, MARK_FAULTS, scores.marked_transcript, pecker)
    else:
        marked = _local(config.judge, local, transcribing(True), pecker)
    return judges | {"marked_transcript": marked}


def _plain(answer: str) -> str:
    return "" if answer.strip(" .'\n") == NOTHING else answer.replace(f"{NOTHING}.", "")


def _remote(
    endpoint: Endpoint, file: str | None, wording: str, parse: Callable[[str], str], tally: Callable
) -> Judge:
    instruction = read_text(Path(file)) if file else wording
    name = f"{endpoint.model} at {endpoint.url}, told {file or 'our wording'}"

    def look(shots: Sequence[Shot]) -> list[str]:
        # The benchmarks' scripts score what there is of an answer that was cut off.
        return [parse(endpoint.answer(to_pil(shot.path), instruction).text) for shot in shots]

    # With the address, since TextPecker's two models are served under one name.
    return Judge(name, [endpoint.url, endpoint.origin, instruction], look, tally, endpoint.parallel)


def _local(
    settings: Component, part: Any, look: Callable, tally: Callable, for_text: bool = True
) -> Judge:
    listed = ", ".join(
        f"{key}={value}" for key, value in settings.items() if key != TARGET and value
    )
    is_server = isinstance(part, Server)
    code = inspect.getmodule(getattr(part, "func", type(part)))
    files = [*sources_of(settings, part), *map(Path, filter(None, [getattr(code, "__file__", "")]))]
    origin = [part.url, part.origin] if is_server else settings
    return Judge(
        f"{settings[TARGET]}({listed})",
        [origin, fingerprint(*files), version("poca-idspect")],
        look,
        tally,
        part.parallel if is_server else None,
        for_text,
        part,
    )


def _by_size(work: Callable[[Tensor, list[Prompt]], list], shots: Sequence[Shot]) -> list:
    """A reward sees pictures of one size in each call."""
    pictures = [to_array(shot.path) for shot in shots]
    results: dict[int, Any] = {}
    count = max(VALUES_PER_BATCH // max(picture.size for picture in pictures), 1)
    for rows in batched_by(range(len(shots)), count, lambda row: pictures[row].shape):
        height, width, _ = pictures[rows[0]].shape
        prompts = [
            shot.placed.scaled(width / SIDE, height / SIDE) if shot.is_on_square else shot.placed
            for shot in map(shots.__getitem__, rows)
        ]
        images = as_batch([pictures[row] for row in rows], torch.device("cpu"))
        results.update(zip(rows, work(images, prompts), strict=True))
    return [results[row] for row in range(len(shots))]


def _measure(name: str, settings: Component) -> Judge:
    reward = build(settings, f"measures.{name}")

    @torch.no_grad()
    def look(shots: Sequence[Shot]) -> list[float]:
        values = _by_size(lambda *batch: score({name: reward}, *batch)[:, 0].tolist(), shots)
        if not all(map(math.isfinite, values)):
            raise CallFailed(f"{name} gave no number")
        return values

    def tally(shot: Shot, value: float | None) -> Tallies:
        names = [name] if shot.placed.text else [name, f"{name}_no_text"]
        return dict.fromkeys(names, (0, 0) if value is None else (value, 1))

    return _local(settings, reward, look, tally, needs_text(reward) or name == "idspect")


def _line_reader(config: EvalConfig, is_anytext: bool) -> Judge:
    ocr = build(config.ocr, "ocr", ["read_regions"])
    dictionary = config.dictionary and {*read_text(Path(config.dictionary)).splitlines(), " "}

    def tally(shot: Shot, readings: list[str] | None) -> Tallies:
        pairs = list(zip(readings or [""] * len(shot.placed.text), shot.placed.text, strict=True))
        if is_anytext:
            if not shot.placed.polygons:  # lines that had to be searched for are normalised
                pairs = [(normalize(reading), normalize(target)) for reading, target in pairs]
            exact = sum(reading == target for reading, target in pairs)
            neds = [scores.anytext_ned(*pair, dictionary or None) for pair in pairs]
        else:  # as a run's own evaluation
            neds = [ned(*pair) for pair in pairs]
            exact = neds.count(1)
        return {"sen_acc": (exact, len(pairs)), "ned": (sum(neds), len(pairs))}

    return _local(config.ocr, ocr, partial(_by_size, ocr.read_regions), tally)
