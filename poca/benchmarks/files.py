"""Reading a benchmark's own file. Its fields say which it is, or that it is one's own prompts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.errors import require
from common.io.tables import Row, load_records
from common.text.characters import is_ideograph
from common.text.prompts import Prompt, load_prompts
from poca.benchmarks.anyword import is_anyword, read_entries
from poca.benchmarks.config import Kind

MAX_LINES = MAX_CHARACTERS = 20  # AnyText's
# The columns that the published files have. A file with others is the user's own.
_COLUMNS: dict[Kind, str] = {
    "LongText-Bench": "text prompt_id prompt text_length length category",
    "GenTextEval": "target prompt_id prompt length dataset_type ori_target id lang area "
    "benchmark_type",
}
_CHINESE_QUOTES = re.compile(r"""“(.*?)”|‘(.*?)’|"(.*?)"|'(.*?)'|《(.*?)》""", re.DOTALL)


@dataclass(frozen=True)
class Case:
    name: str  # how its pictures' names start
    prompt: Prompt
    target: str = ""  # of Sem.


@dataclass(frozen=True)
class Benchmark:
    kind: Kind
    chinese: bool
    cases: list[Case]

    @property
    def language(self) -> str:
        return "zh" if self.chinese else "en"

    def picture_name(self, case: Case, sample: int) -> str:
        is_anytext = self.kind == "AnyText-benchmark"
        return f"{case.name}_{sample}.jpg" if is_anytext else f"{case.name}_{sample + 1}.png"


def load_benchmark(path: Path, kind: Kind | None = None) -> Benchmark:
    kind = kind or _kind_of(path)
    if kind == "prompts":
        return own_prompts(load_prompts(path, needs_text=False))
    if kind == "AnyText-benchmark":
        cases = []
        for name, caption, lines, _ in read_entries(path):
            if lines:
                texts, polygons = zip(*lines[:MAX_LINES], strict=True)
                prompt = Prompt(caption, tuple(text[:MAX_CHARACTERS] for text in texts), polygons)
                cases.append(Case(Path(name).name.split(".")[0], prompt))
        require(cases, f"{path} has no item with text")
    else:
        cases = load_records(path, "prompt", _case)
    chinese = _is_chinese(cases)
    if kind == "LongText-Bench":
        cases = [Case(c.name, c.prompt, _quoted_target(c.prompt, chinese)) for c in cases]
    require(len({case.name for case in cases}) == len(cases), f"{path} names two items alike")
    return Benchmark(kind, chinese, cases)


def own_prompts(prompts: Sequence[Prompt]) -> Benchmark:
    cases = [Case(str(number), prompt) for number, prompt in enumerate(prompts, 1)]
    return Benchmark("prompts", _is_chinese(cases), cases)


def _kind_of(path: Path) -> Kind:
    if is_anyword(path):
        return "AnyText-benchmark"
    layouts = set(load_records(path, "prompt", frozenset))
    for kind, columns in _COLUMNS.items():
        names = columns.split()
        if all({*names[:2]} <= layout <= {*names} for layout in layouts):
            return kind
    return "prompts"


def _case(row: Row) -> Case:
    number = str(row.get("prompt_id", ""))
    require(number.isdecimal(), "`prompt_id` is no number; for your own prompts set kind=prompts")
    prompt = Prompt.from_row(row)
    return Case(str(int(number)), prompt, str(row.get("target") or " ".join(prompt.text)))


def _is_chinese(cases: list[Case]) -> bool:
    return sum(any(map(is_ideograph, "".join(c.prompt.text))) for c in cases) > len(cases) / 2


def _quoted_target(prompt: Prompt, chinese: bool) -> str:
    """TextPecker takes LongText's target from the prompt, unless that loses half of `text`."""
    if chinese:
        spans = ["".join(span).strip() for span in _CHINESE_QUOTES.findall(prompt.prompt)]
    else:
        spans = [re.sub("[\"'“”]", "", span) for span in dict.fromkeys(_innermost(prompt.prompt))]
    quoted, listed = " ".join(filter(None, spans)), " ".join(prompt.text)
    return quoted if 2 * len(quoted) > len(listed) else listed


def _innermost(text: str) -> list[str]:
    """Spans in straight quotes that touch no letter outside, the single ones first."""
    spans = []
    for mark in "'\"":
        quotation = re.compile(rf"(?<!\w){mark}(.*?){mark}(?!\w)", re.DOTALL)
        for span in map(str.strip, quotation.findall(text)):
            spans += _innermost(span) or [span]
        text = quotation.sub("", text)
    return spans
