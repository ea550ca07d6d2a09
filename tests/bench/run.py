"""`make bench`: seconds and peak memory of each feature, on a small input and on ten times that.

Arguments select rows by a word in their name; `--small` leaves the large input out. Each cell is
measured in a process of its own. In Python it is the median of three calls after a first one.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

REPEATS = 3


class Row(NamedTuple):
    name: str
    small_input: str
    work: str | tuple  # a command, or a function of features.py and its settings
    baseline: str = ""


def call(function, **settings):
    return function, settings


QUIET = "wandb.mode=disabled out=run"
ROWS = [
    Row("step, plain-grpo", "32 pictures", call("step", preset="plain-grpo")),
    Row("step, default", "32 pictures", call("step"), "step, plain-grpo"),
    Row("step, idspect", "32 pictures", call("step", preset="idspect")),
    Row("step, glyphs", "8 pictures", call("step", preset="glyphs")),
    Row("step, qwen-idspect", "32 pictures", call("qwen_step", preset="qwen-idspect")),
    Row("step, qwen-fast", "32 pictures", call("qwen_step"), "step, qwen-idspect"),
    Row("difficulty scoring", "16 prompts", call("difficulty")),
    Row("reward, OCR", "16 signs", call("reward", name="ocr")),
    Row("reward, CLIP", "16 signs", call("reward", name="clip")),
    Row("reward, CLIP-IQA", "16 signs", call("reward", name="aesthetic")),
    Row("stock RapidOCR", "8 posters", call("rapidocr")),
    Row("Inspector.score", "8 posters", call("inspector"), "stock RapidOCR"),
    Row(
        "Inspector.score, fp32", "8 posters", call("inspector", precision="fp32"), "stock RapidOCR"
    ),
    Row(
        "Inspector.inspect_all",
        "8 posters",
        call("inspector", method="inspect_all"),
        "stock RapidOCR",
    ),
    Row("matching", "12 regions", call("matching")),
    Row("load_prompts", "10,000 rows", call("prompt_file")),
    Row("alignment", "12 regions", call("alignment")),
    Row("IDSynth", "50 lines", call("idsynth")),
    Row("IDSynth, damage", "50 lines", call("idsynth", damage_share=0.35), "IDSynth"),
    Row("reader training step", "96 glyphs", call("reader_step")),
    Row("poca --help", "", "poca --help"),
    Row("idspect --help", "", "idspect --help"),
    Row("idspect decompose", "", "idspect decompose 欢迎光临"),
    Row("idspect inspect", "", "idspect inspect posters/0.png --text 欢迎光临 -o marked.png"),
    Row("idspect score", "8 posters", "idspect score posters -o scores.jsonl"),
    Row("idspect score, HTML", "8 posters", "idspect score posters -o report.html"),
    Row("idspect synth", "100 lines", "idspect synth out=run lines={scale}00 lines_per_shard=50"),
    Row("idspect train", "10 steps", f"idspect train {QUIET} eval_lines=2 steps={{scale}}0"),
    Row("poca sample", "8 prompts", "poca sample --prompts prompts.txt"),
    Row("poca sample --repair 4", "8 prompts", "poca sample --prompts prompts.txt --repair 4"),
    Row("poca train", "1 step", f"poca train {QUIET} evaluation.count=16 steps={{scale}}"),
]


def work_in_this_process(function, settings, scale):
    import features
    import torch

    work = getattr(features, function)(scale, **settings)
    calls = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        result = work()
        torch.get_device_module(features.DEVICE).synchronize()
        phases = result if isinstance(result, dict) else {}
        calls.append({"seconds": time.perf_counter() - started, **phases})
    measured = {key: median(times[key] for times in calls[1:]) for key in calls[0]}
    if torch.cuda.is_initialized():
        measured["GPU MiB"] = torch.cuda.max_memory_allocated() / 2**20
    Path("measured.json").write_text(json.dumps(measured))


def write_inputs(scale):
    import features

    Path("posters").mkdir()
    for number, (picture, text) in enumerate(zip(*features.posters(8 * scale), strict=True)):
        picture.save(f"posters/{number}.png")
        Path(f"posters/{number}.txt").write_text("\n".join(text), "utf-8")
    Path("prompts.txt").write_text("".join(f'a sign: "Gate {n}"\n' for n in range(8 * scale)))


def spawn(command, folder):
    """Seconds and peak MiB. This process stays small, since a child starts with its peak."""
    tests = Path(__file__).resolve().parents[1]
    paths = os.pathsep.join(filter(None, [str(tests), os.getenv("PYTHONPATH")]))
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        environment = {**os.environ, "PYTHONPATH": paths}
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'log').read_text()}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return {"seconds": time.perf_counter() - started, "MiB": usage.ru_maxrss / unit}


def measure(row, scale):
    this_script = [sys.executable, str(Path(__file__).resolve())]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if isinstance(row.work, tuple):
            process = spawn([*this_script, "--call", json.dumps([*row.work, scale])], folder)
            return process | json.loads((folder / "measured.json").read_text())
        program, *arguments = row.work.format(scale=scale).split()
        if "posters" in row.work or "prompts" in row.work:
            spawn([*this_script, "--inputs", str(scale)], folder)
        command = [Path(sys.executable).with_name(program), *arguments]
        runs = [spawn(command, folder) for _ in range(1 if row.small_input else REPEATS)]
        return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]


def main(words, scales):
    chosen = {row.name for row in ROWS if not words or any(word in row.name for word in words)}
    chosen |= {row.baseline for row in ROWS if row.name in chosen}
    console, results = Console(width=150), {}
    table = Table("feature", "input", "seconds", "peak MiB", "times as fast as", "of which")
    for row in (row for row in ROWS if row.name in chosen):
        for scale in scales if row.small_input else [1]:
            result = results[row.name, scale] = measure(row, scale)
            seconds, baseline = result["seconds"], results.get((row.baseline, scale))
            print(f"{row.name} ×{scale}: {seconds:.3f} s", file=sys.stderr, flush=True)
            ratio = f"{baseline['seconds'] / seconds:.2f} × {row.baseline}" if baseline else ""
            details = (f"{k} {v:.4g}" for k, v in result.items() if k not in ("seconds", "MiB"))
            size = row.small_input if scale == 1 else f"× {scale}"
            cells = f"{seconds:.3f}", f"{result['MiB']:.0f}", ratio, ", ".join(details)
            table.add_row(row.name, size, *cells)
    console.print(table)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--call", arguments]:
            work_in_this_process(*json.loads(arguments))
        case ["--inputs", scale]:
            write_inputs(int(scale))
        case arguments:
            main(
                [a for a in arguments if a != "--small"], [1] if "--small" in arguments else [1, 10]
            )
