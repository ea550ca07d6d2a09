"""`poca eval`: get the pictures, have them judged, and add up."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.table import Table

from common.config.loading import load_config
from common.config.parts import Component
from common.console import console, stdout
from common.errors import require
from common.io.files import write_json, write_text
from common.io.jobs import Journal, claim_job, require_no_failures
from common.io.provenance import fingerprint, key_of
from common.runs.folder import CONFIG, SUMMARY
from common.text.prompts import Prompt
from poca.benchmarks.config import EvalConfig
from poca.benchmarks.files import load_benchmark, own_prompts
from poca.benchmarks.judges import Judge, choose_judges
from poca.benchmarks.origin import drawing_for, origin_of
from poca.benchmarks.pictures import Shot, draw_shots, find_shots, moved, plan_shots
from poca.benchmarks.summary import Tally, estimate, estimate_change
from poca.config import EvaluationConfig
from poca.parts import Drawing, adapter_folder
from poca.trust import check_trusted


def evaluate(
    source: Path, file: Path, settings: Sequence[str], prompts: Sequence[Prompt] = ()
) -> None:
    """`prompts` are those of a built-in set, which `file` then only names."""
    require(source.is_dir(), f"{source} is no run and no folder of pictures")
    config, is_run = load_config(EvalConfig, settings, "eval"), _is_run(source)
    benchmark = own_prompts(prompts) if prompts else load_benchmark(file, config.kind)
    config.check_applies(benchmark.kind, is_run)
    cases, is_own = benchmark.cases[: config.limit], benchmark.kind == "prompts"
    name = file.stem.replace(":", "-") if is_own else f"{benchmark.kind}-{benchmark.language}"
    out = Path(config.out or source / "eval" / name)

    drawing = drawing_for(source, benchmark.kind, config.set) if is_run else None
    measures = _picture_measures(source, drawing, config) if is_own else {}
    judges = choose_judges(benchmark, config, measures)
    origin: dict[str, Any] = {}
    if drawing:
        adapter = adapter_folder(source, config.best, config.step) if config.adapter else None
        plan = plan_shots(
            drawing, out / "pictures", benchmark, cases, config.samples, config.partial
        )
        has_base = adapter and (is_own if config.base is None else config.base)
        base_plan = moved(plan, out / "base") if has_base else {}
        shots, base_shots = list(plan), list(base_plan)
        origin = origin_of(drawing, adapter, config.seed)
    else:
        shots, base_shots = find_shots(source, benchmark, cases, config.partial), []
    rows = [case.prompt.to_json() for case in benchmark.cases]
    origin["benchmark"] = key_of(rows) if is_own else fingerprint(file)

    with claim_job(out, "eval.json", origin):
        for judge in judges.values():
            judge.load([case.prompt for case in cases])
        if drawing:
            draw_shots(drawing, adapter, plan, base_plan, config.seed, out / "prompt_cache")
        answers = Journal(out / "answers.jsonl")
        ours, base = (_Judged(group, judges, answers) for group in (shots, base_shots))
        results = [*ours.rows, *(row | {"model": "base"} for row in base.rows)]
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in results)
        write_text(out / "results.jsonl", "".join(lines))
        failures = [
            f"{row['picture']}: {error}" for row in results for error in row["errors"].values()
        ]
        metrics = ours.beside(base)
        summary = {
            "benchmark": benchmark.kind,
            "language": benchmark.language,
            "prompts": len(benchmark.cases),
        }
        write_json(out / SUMMARY, summary | {"failed": len(failures), "metrics": metrics})
    _print(f"{name}, {len(cases)} of {len(benchmark.cases)} prompts", metrics)
    console.print(f"Each picture's results: {out / 'results.jsonl'}")
    require_no_failures(failures, "judgements")


def _is_run(folder: Path) -> bool:
    """Also one that was handed on without its checkpoints."""
    parts = "checkpoints", "lora", "best"
    return (folder / CONFIG).is_file() and any((folder / name).is_dir() for name in parts)


def _picture_measures(
    run: Path, drawing: Drawing | None, config: EvalConfig
) -> Mapping[str, Component | None]:
    """Those of the run's own evaluation."""
    if not drawing:
        return EvaluationConfig().measures
    measures = drawing.config.evaluation.measures
    typed = [f"={value}" for part in config.measures.values() for value in (part or {}).values()]
    used = config.measures_over({"idspect": config.judge, **measures})
    check_trusted([used.get(name) for name in measures], run, typed)
    return measures


class _Judged:
    """One model's pictures: a row for each, and what each metric adds up."""

    def __init__(self, shots: Sequence[Shot], judges: dict[str, Judge], answers: Journal) -> None:
        names = {task: judge.name for task, judge in judges.items()}
        self._rows: dict[Shot, dict[str, Any]] = {
            shot: {
                "picture": str(shot.path),
                "id": shot.case.name,
                "prompt": shot.case.prompt.prompt,
                "text": shot.case.prompt.text,
                "judges": names,
                "errors": {},
            }
            for shot in shots
        }
        self._tallies: dict[str, list[Tally]] = defaultdict(list)
        self._failed: Counter[str] = Counter()
        self._judges: dict[str, str] = {}
        seen = {shot: key_of([fingerprint(shot.path), shot.placed.to_json()]) for shot in shots}
        for task, judge in judges.items():
            # Another picture, prompt or judge has another key, so no old answer is ever reused.
            wanted = (shot for shot in shots if shot.placed.text or not judge.needs_text)
            maker = key_of(judge.origin)
            keyed = {f"{task} {shot.path.name} {seen[shot]} {maker}": shot for shot in wanted}
            failures = judge.answer(keyed, answers, task)
            for key, shot in keyed.items():
                self._add(shot, task, judge, answers.get(key), failures.get(key))

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def _add(self, shot: Shot, task: str, judge: Judge, answer: Any, failure: str | None) -> None:
        row = self._rows[shot]
        row[task] = answer
        if failure:
            row["errors"][task] = failure
        for metric, (total, divisor) in judge.tally(shot, answer).items():
            row[metric] = total / divisor if divisor else None
            self._tallies[metric].append((shot.case.name, total, divisor))
            self._failed[metric] += bool(failure)
            self._judges[metric] = judge.name

    def _estimate(self, metric: str) -> dict[str, Any]:
        tallies = self._tallies[metric]
        return estimate(tallies) | {"pictures": len(tallies), "failed": self._failed[metric]}

    def beside(self, base: "_Judged") -> dict[str, dict]:
        metrics = {}
        for name, tallies in self._tallies.items():
            metrics[name] = self._estimate(name) | {"judge": self._judges[name]}
            if base.rows:
                change = estimate_change(tallies, base._tallies[name])
                metrics[name] |= {"base": base._estimate(name), "change": change}
        return metrics


def _print(title: str, metrics: dict[str, dict]) -> None:
    has_base = any("base" in metric for metric in metrics.values())
    models = ["base", "adapter", "change"] if has_base else ["value"]
    table = Table("", *models, "pictures", "failed", title=title, caption="with 95% intervals")
    for name, m in metrics.items():
        cells = [_cell(m)]
        if has_base:
            cells = [_cell(m["base"]), *cells, _cell(m["change"], "+")]
        failed = m["failed"] + m.get("base", {}).get("failed", 0)
        table.add_row(name, *cells, str(m["pictures"]), str(failed))
    stdout.print(table)
    for name, metric in metrics.items():
        stdout.print(f"{name}: {metric['judge']}", soft_wrap=True)


def _cell(figure: dict[str, float], sign: str = "") -> str:
    if math.isnan(figure["value"]):
        return "none"
    low, high = figure["low"], figure["high"]
    return f"{figure['value']:{sign}.4f}" + ("" if math.isnan(low) else f"\n{low:.3f}…{high:.3f}")
