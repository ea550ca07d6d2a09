"""Who looks at a benchmark's pictures, and how what they say becomes scores."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchvision.transforms.functional import to_tensor

from common.config.hardware import default_device
from common.config.parts import TARGET, Component, build
from common.config.run import TrainerConfig
from common.io.endpoint import Endpoint, json_field
from common.io.files import read_text
from common.ocr.pictures import to_pil
from common.text.characters import normalize
from common.text.prompts import Prompt
from poca.benchmarks import scores
from poca.benchmarks.anyword import SIDE
from poca.benchmarks.config import EvalConfig
from poca.benchmarks.files import Benchmark
from poca.benchmarks.pictures import Shot

# By name, a sum and what it is divided by. Over pictures, both are added up.
Tallies = dict[str, tuple[float, float]]
NOTHING = "No text recognized"
TRANSCRIBE = (
    "Write out the text in this image and nothing else, without repeating yourself. "
    f"If there is none, answer '{NOTHING}'."
)
MARK_FAULTS = """Transcribe all the text in this generated image.
For a Chinese character or a letter whose strokes are extra, missing or distorted, write <#>.
For a whole English word that is too malformed to read, write <###>.
Answer in JSON: {"recognized_text": "the transcript, with these markers"}"""


@dataclass(frozen=True)
class Judge:
    name: str  # in the results
    settings: object  # all that its answers depend on
    look: Callable[[Shot], Any]  # its answer, as JSON can hold it
    tally: Callable[[Shot, Any], Tallies]
    threads: int = 1
    load: Callable[[], object] = lambda: None


def choose_judges(benchmark: Benchmark, config: EvalConfig) -> dict[str, Judge]:
    if benchmark.kind == "AnyText-benchmark":
        measures = {name: _measure(name, part) for name, part in config.measures.items() if part}
        return {"readings": _line_reader(config), **measures}

    def average(shot: Shot, transcript: str) -> Tallies:
        reference = " ".join(shot.case.prompt.text)
        return {"avg": scores.longtext_counts(transcript, reference, benchmark.chinese)}

    def pecker(shot: Shot, transcript: str) -> Tallies:
        semantic = scores.semantic(transcript, shot.case.target)
        return {"qua": (scores.quality(transcript), 1), "sem": (semantic, 1)}

    judges = {}
    local = build(config.judge, "judge", ["transcribe"])
    if benchmark.kind == "LongText-Bench":
        judges["transcript"] = (
            _remote(config.transcriber, config.transcriber_instruction, TRANSCRIBE, _plain, average)
            if config.transcriber
            else _local(config.judge, lambda shot: local.transcribe(shot.path, False), average)
        )
    if config.pecker:
        config.pecker.options.setdefault("repetition_penalty", 1.2)
    judges["marked_transcript"] = (
        _remote(config.pecker, config.pecker_instruction, MARK_FAULTS, _marked, pecker)
        if config.pecker
        else _local(config.judge, lambda shot: local.transcribe(shot.path, True), pecker)
    )
    return judges


def _plain(answer: str) -> str:
    return "" if answer.strip(" .'\n") == NOTHING else answer


def _marked(answer: str) -> str:
    return json_field(answer, "recognized_text")


def _remote(
    endpoint: Endpoint, file: str | None, wording: str, parse: Callable[[str], str], tally: Callable
) -> Judge:
    instruction = read_text(Path(file)) if file else wording
    settings = endpoint.url, endpoint.model, endpoint.max_tokens, endpoint.options, instruction
    name = f"{endpoint.model} at {endpoint.url}, told {file or 'our wording'}"

    def look(shot: Shot) -> str:
        return parse(endpoint.ask(to_pil(shot.path), instruction))

    return Judge(name, settings, look, tally, endpoint.parallel)


def _local(part: Component, look: Callable, tally: Callable, reward: Any = None) -> Judge:
    settings = ", ".join(f"{key}={value}" for key, value in part.items() if key != TARGET and value)
    name = f"{part[TARGET]}({settings})"

    def load() -> None:
        if hasattr(reward, "load"):
            reward.load([], default_device(TrainerConfig()))

    return Judge(name, name, look, tally, load=load)


def _as_batch(shot: Shot) -> tuple[Any, list[Prompt]]:
    picture = to_pil(shot.path)
    placed = shot.placed.scaled(picture.width / SIDE, picture.height / SIDE)
    return to_tensor(picture)[None], [placed]


def _measure(name: str, part: Component) -> Judge:
    reward = build(part, f"measures.{name}")

    def look(shot: Shot) -> float:
        return float(reward(*_as_batch(shot))[0])

    return _local(part, look, lambda _, value: {name: (value, 1)}, reward)


def _line_reader(config: EvalConfig) -> Judge:
    ocr = build(config.ocr, "ocr", ["read_regions"])
    dictionary = config.dictionary and {*read_text(Path(config.dictionary)).splitlines(), " "}

    def tally(shot: Shot, readings: list[str]) -> Tallies:
        # Lines that had to be searched for come back normalised.
        targets = shot.placed.text if shot.placed.polygons else map(normalize, shot.placed.text)
        pairs = list(zip(readings, targets, strict=True))
        ned = sum(scores.anytext_ned(*pair, dictionary or None) for pair in pairs)
        return {"sen_acc": (sum(a == b for a, b in pairs), len(pairs)), "ned": (ned, len(pairs))}

    return _local(config.ocr, lambda shot: ocr.read_regions(*_as_batch(shot))[0], tally, ocr)
