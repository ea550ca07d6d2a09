"""`poca eval`: get the pictures, have them judged, and add up."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.table import Table

from common.config.loading import load_config
from common.console import console, stdout
from common.errors import require
from common.io.files import write_json, write_text
from common.io.jobs import Journal, claim_job, require_no_failures
from common.runs.folder import CONFIG, SUMMARY
from common.seeds import seed_for
from poca.benchmarks.config import EvalConfig
from poca.benchmarks.files import load_benchmark
from poca.benchmarks.judges import Judge, choose_judges
from poca.benchmarks.pictures import Shot, draw_shots, find_shots, plan_shots
from poca.benchmarks.summary import estimate
from poca.parts import Drawing, adapter_folder, load_run_config
from poca.policy.adapter import ADAPTER_FILE, read_adapter


def evaluate(source: Path, file: Path, settings: Sequence[str]) -> None:
    require(source.is_dir(), f"{source} is no run and no folder of pictures")
    config, benchmark = load_config(EvalConfig, settings, "eval"), load_benchmark(file)
    cases, judges = benchmark.cases[: config.limit], choose_judges(benchmark, config)
    language = "zh" if benchmark.chinese else "en"
    out = Path(config.out or source / "eval" / f"{benchmark.kind}-{language}")
    identity: dict[str, Any] = {"benchmark": _checksum(file)}

    drawing = Drawing.from_config(load_run_config(source, config.set)) if _is_run(source) else None
    adapter = adapter_folder(source, config.best) if drawing and config.adapter else None
    if drawing:
        plan = plan_shots(
            drawing, out / "pictures", benchmark, cases, config.samples, config.partial
        )
        shots, run = list(plan), asdict(drawing.config)
        identity |= {key: run[key] for key in ("generator", "rollout", "evaluation")}
        weights = adapter and read_adapter(adapter) and _checksum(adapter / ADAPTER_FILE)
        identity |= {"seed": config.seed, "adapter": weights}
    else:
        shots = find_shots(source, benchmark, cases, config.partial)

    with claim_job(out, "eval.json", identity):
        for judge in judges.values():
            judge.load()
        if drawing:
            draw_shots(drawing, adapter, plan, config.seed, out / "prompt_cache")
        rows, metrics = _judge_all(shots, judges, Journal(out / "answers.jsonl"))
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        write_text(out / "results.jsonl", "".join(lines))
        failures = [
            f"{row['picture']}: {error}" for row in rows for error in row["errors"].values()
        ]
        summary = {
            "benchmark": benchmark.kind,
            "language": language,
            "prompts": len(benchmark.cases),
        }
        write_json(out / SUMMARY, summary | {"failed": len(failures), "metrics": metrics})
    _print(f"{benchmark.kind}, {language}, {len(benchmark.cases)} prompts", metrics)
    console.print(f"Each picture's results: {out / 'results.jsonl'}")
    require_no_failures(failures, "judgements")


def _is_run(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and (folder / "checkpoints").is_dir()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _judge_all(
    shots: Sequence[Shot], judges: dict[str, Judge], answers: Journal
) -> tuple[list[dict], dict[str, dict]]:
    """A row per picture, and each metric's estimate. A failed judgement enters no metric."""
    names = {task: judge.name for task, judge in judges.items()}
    rows: list[dict[str, Any]] = [
        {"picture": str(s.path), "id": s.case.name, "judges": names, "errors": {}} for s in shots
    ]
    contents, metrics = [_checksum(shot.path) for shot in shots], {}
    for task, judge in judges.items():
        # Another picture or another judge has another key, so no old answer is ever reused.
        keys = [
            f"{task} {shot.path.name} {content} {seed_for(judge.settings):x}"
            for shot, content in zip(shots, contents, strict=True)
        ]
        failures = answers.fill(
            dict(zip(keys, shots, strict=True)), judge.look, judge.threads, task
        )
        tallies = defaultdict(list)
        for shot, key, row in zip(shots, keys, rows, strict=True):
            if key in failures:
                row["errors"][task] = failures[key]
                continue
            row[task] = answers[key]
            for metric, (total, divisor) in judge.tally(shot, answers[key]).items():
                row[metric] = total / divisor if divisor else None
                tallies[metric].append((shot.case.name, total, divisor))
        for metric, values in tallies.items():
            counts = {"pictures": len(values), "failed": len(failures), "judge": judge.name}
            metrics[metric] = estimate(values) | counts
    return rows, metrics


def _print(title: str, metrics: dict[str, dict]) -> None:
    table = Table(
        "", "value", "95% interval", "prompts", "pictures", "failed", "judge", title=title
    )
    for name, m in metrics.items():
        counts = (str(m[key]) for key in ("prompts", "pictures", "failed", "judge"))
        table.add_row(name, f"{m['value']:.4f}", f"{m['low']:.4f} to {m['high']:.4f}", *counts)
    stdout.print(table)
