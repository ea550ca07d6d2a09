"""Reading a benchmark's own file. Its fields say which benchmark it is."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from common.errors import require
from common.io.files import read_text
from common.io.tables import Row, load_records
from common.text.characters import is_ideograph
from common.text.prompts import Prompt
from poca.benchmarks.anyword import read_entries

Kind = Literal["AnyText-benchmark", "LongText-Bench", "GenTextEval"]
MAX_LINES = MAX_CHARACTERS = 20  # AnyText's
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

    def picture_name(self, case: Case, sample: int) -> str:
        is_anytext = self.kind == "AnyText-benchmark"
        return f"{case.name}_{sample}.jpg" if is_anytext else f"{case.name}_{sample + 1}.png"


def load_benchmark(path: Path) -> Benchmark:
    kind: Kind = "AnyText-benchmark"
    if '"data_list"' in read_text(path):
        cases = []
        for name, caption, lines, _ in read_entries(path):
            if lines:
                texts, polygons = zip(*lines[:MAX_LINES], strict=True)
                prompt = Prompt(caption, tuple(text[:MAX_CHARACTERS] for text in texts), polygons)
                cases.append(Case(Path(name).name.split(".")[0], prompt))
        require(cases, f"{path} has no item with text")
        chinese = _is_chinese(cases)
    else:
        rows = load_records(path, "prompt", lambda row: (row, _case(row)))
        kind = "GenTextEval" if "target" in rows[0][0] else "LongText-Bench"
        cases = [case for _, case in rows]
        chinese = _is_chinese(cases)
        if kind == "LongText-Bench":
            cases = [Case(c.name, c.prompt, _quoted_target(c.prompt, chinese)) for c in cases]
    require(len({case.name for case in cases}) == len(cases), f"{path} names two items alike")
    return Benchmark(kind, chinese, cases)


def _case(row: Row) -> Case:
    number = str(row.get("prompt_id", ""))
    require(number.isdecimal(), "no `prompt_id`, so this is not LongText-Bench or GenTextEval")
    return Case(str(int(number)), Prompt.from_row(row), str(row.get("target", "")))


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
