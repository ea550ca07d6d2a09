"""The settings of `poca eval`."""

from dataclasses import dataclass, field

from common.config.parts import TARGET, Component
from common.errors import require_positive
from common.io.endpoint import Endpoint


@dataclass
class EvalConfig:
    out: str | None = None  # null is eval/BENCHMARK in the run or the folder
    limit: int | None = None  # take only the first prompts
    partial: bool = False  # go on without the prompts that have, or can get, no picture

    # Drawing, for a run.
    samples: int = 4
    seed: int = 0
    best: bool = False  # the best-evaluated adapter
    adapter: bool = True  # false is the base model
    set: list[str] = field(default_factory=list)  # settings of the run, as key=value

    # AnyText-benchmark.
    ocr: Component = field(default_factory=lambda: {TARGET: "poca.rewards.ocr.OcrReward"})
    dictionary: str | None = None  # the benchmark's en_dict.txt or ppocr_keys_v1.txt
    measures: dict[str, Component | None] = field(
        default_factory=lambda: {
            "clip": {TARGET: "poca.rewards.clip.ClipScore"},
            "hps": {TARGET: "poca.rewards.clip.HpsScore"},
        }
    )

    # LongText-Bench and GenTextEval. The local judge stands in for an endpoint that is null.
    judge: Component = field(default_factory=lambda: {TARGET: "idspect.Inspector"})
    transcriber: Endpoint | None = None  # for Avg.: Qwen2.5-VL-7B-Instruct
    pecker: Endpoint | None = None  # for Qua. and Sem.: TextPecker
    transcriber_instruction: str | None = None  # a text file, in place of our wording
    pecker_instruction: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "samples", *([] if self.limit is None else ["limit"]))
