"""The settings of `poca eval`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from common.config.parts import TARGET, Component
from common.errors import require, require_positive
from common.io.endpoint import Endpoint

Kind = Literal["prompts", "AnyText-benchmark", "LongText-Bench", "GenTextEval"]
_FOR_RUNS = "samples", "seed", "best", "step", "adapter", "base", "set"
_FOR_KINDS = {
    "prompts": ("ocr", "judge"),
    "AnyText-benchmark": ("ocr", "dictionary"),
    "LongText-Bench": ("judge", "pecker", "transcriber"),
    "GenTextEval": ("judge", "pecker"),
}


@dataclass
class EvalConfig:
    out: str | None = None  # null is eval/NAME in the run or the folder
    kind: Kind | None = None  # null tells it from the file
    limit: int | None = None  # take only the first prompts
    partial: bool = False  # go on without the prompts that have, or can get, no picture
    measures: dict[str, Component | None] = field(default_factory=dict)  # over the kind's own

    # Drawing, for a run.
    samples: int = 4
    seed: int = 0
    best: bool = False  # the best-evaluated adapter
    step: int | None = None  # a kept adapter
    adapter: bool = True  # false is the base model alone
    base: bool | None = None  # the base model beside the adapter; null is so for one's own prompts
    set: list[str] = field(default_factory=list)  # settings of the run, as key=value

    # One's own prompts and AnyText-benchmark.
    ocr: Component = field(default_factory=lambda: {TARGET: "poca.rewards.ocr.OcrReward"})
    dictionary: str | None = None  # the benchmark's en_dict.txt or ppocr_keys_v1.txt

    # LongText-Bench and GenTextEval. The local judge stands in for an endpoint that is null.
    judge: Component = field(default_factory=lambda: {TARGET: "idspect.Inspector"})
    transcriber: Endpoint | None = None  # for Avg.: Qwen2.5-VL-7B-Instruct
    pecker: Endpoint | None = None  # for Qua. and Sem.: TextPecker
    transcriber_instruction: str | None = None  # a text file, in place of our wording
    pecker_instruction: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "samples", *([] if self.limit is None else ["limit"]))
        for name in ("transcriber", "pecker"):
            is_told = getattr(self, f"{name}_instruction")
            require(getattr(self, name) or not is_told, f"{name}_instruction needs {name}.url")
        wants_adapter = self.best or self.base or self.step is not None
        require(self.adapter or not wants_adapter, "best, step and base need adapter=true")

    def check_applies(self, kind: Kind, is_run: bool) -> None:
        defaults = EvalConfig()
        changed = [name for name, value in vars(self).items() if value != vars(defaults)[name]]
        for name in changed:
            require(is_run or name not in _FOR_RUNS, f"{name} is for a run, not for pictures")
            kinds = [other for other, names in _FOR_KINDS.items() if name in names]
            require(not kinds or kind in kinds, f"{name} is for {' and '.join(kinds)}, not {kind}")

    def measures_over(self, usual: Mapping[str, Component | None]) -> dict[str, Component]:
        parts = dict(usual)
        for name, part in self.measures.items():
            is_known = name in (*usual, "clip", "aesthetic", "hps")
            require(part or is_known, f"measures.{name} is nothing to drop ({', '.join(usual)})")
            old = usual.get(name) or {}
            is_same = part and part.get(TARGET) in (None, old.get(TARGET))
            parts[name] = old | part if part and is_same else part
        return {name: dict(part) for name, part in parts.items() if part}
