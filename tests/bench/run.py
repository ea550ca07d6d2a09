"""`make bench`: seconds and peak memory of each feature, on a small input and on ten times that.

Arguments select rows by a word in their name; `--small` leaves the large input out. Each cell is
measured in a process of its own. In Python it is the median of three calls after a first one.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

THIS_SCRIPT = sys.executable, str(Path(__file__).resolve())


class Row(NamedTuple):
    name: str
    small_input: str
    work: str | tuple  # commands, of which the last is timed; or a function of features.py
    baseline: str = ""


def call(function, **settings):
    return function, settings


def against_rapidocr(name, size, **kind):
    stock = f"RapidOCR, {name}"
    return [
        Row(stock, size, call("rapidocr", **kind)),
        Row(f"Inspector.score, {name}", size, call("inspector", **kind), stock),
    ]


def step(name, baseline="", function="step", size="32 pictures", **settings):
    return Row(f"step, {name}", size, call(function, **settings), baseline and f"step, {baseline}")


def posters(name, function="inspector", like="Chinese", **settings):
    return Row(name, "8 posters", call(function, **settings), f"RapidOCR, {like}")


QUIET = "wandb.mode=disabled out=run"
TRAIN = f"poca train {QUIET} evaluation.count=16"
A_RUN = f"{TRAIN} steps=1 curriculum=null evaluation.count=1"
SAMPLE = "poca sample --prompts signs.txt"
ROWS = [
    step("plain-grpo", preset="plain-grpo"),
    step("default", "plain-grpo"),
    step("with rollouts.html", "default", settings="rollouts_every=1"),
    step("idspect", preset="idspect"),
    step("credit by place", "idspect", preset="idspect", settings="credit_by_place=true"),
    step("glyphs", size="8 pictures", preset="glyphs"),
    step("qwen-idspect", "", "large_step", preset="qwen-idspect"),
    step("qwen-fast", "qwen-idspect", "large_step"),
    step("three shapes", "qwen-fast", "large_step", settings="shapes=[64x64,128x32,32x128]"),
    step("8 bits", "qwen-fast", "large_step", settings="generator.bits=8"),
    step("4 bits", "qwen-fast", "large_step", settings="generator.bits=4"),
    step("z-image-turbo", "", "large_step", preset="z-image-turbo", family="z_image"),
    step("klein", "", "large_step", preset="klein", family="klein"),
    Row("step plan", "768 pictures", call("plan")),
    Row("difficulty scoring", "16 prompts", call("difficulty")),
    Row("reward, OCR", "16 signs", call("reward", name="ocr")),
    Row("reward, CLIP", "16 signs", call("reward", name="clip")),
    Row("reward, CLIP-IQA", "16 signs", call("reward", name="aesthetic")),
    Row("reward, CLIP, long English", "16 pictures", call("clip_score", language="en")),
    Row("reward, CLIP, long Chinese", "16 pictures", call("clip_score", language="zh")),
    *against_rapidocr("Chinese", "8 posters"),
    posters("Inspector.score, fp32", precision="fp32"),
    posters("Inspector.inspect_all", method="inspect_all"),
    posters("Inspector.inspect_all, no target", method="inspect_all", has_target=False),
    *against_rapidocr("groups of 4", "8 posters", group=4),
    posters("idspect serve, ServerReward", "served", "groups of 4", client="ours"),
    posters("idspect serve, Flow-GRPO's client", "served", "groups of 4", client="flow_grpo"),
    *against_rapidocr("English", "8 posters", language="en"),
    *against_rapidocr("1,024 pixels", "8 posters", side=1024),
    Row("matching", "12 regions", call("matching")),
    Row("alignment", "12 regions", call("alignment")),
    Row("prompts, text", "10,000 rows", call("prompt_file")),
    Row("prompts, CSV", "10,000 rows", call("prompt_file", suffix=".csv")),
    Row("prompts, Parquet", "10,000 rows", call("prompt_file", suffix=".parquet")),
    Row("prompts, inch marks", "10,000 rows", call("prompt_file", scene='a 12" pizza box')),
    Row("transparent picture", "1 megapixel", call("transparent_picture")),
    Row("fingerprint", "128 MiB", call("checksums")),
    Row("IDSynth", "50 lines", call("idsynth")),
    Row("IDSynth, damage", "50 lines", call("idsynth", damage_share=0.35)),
    Row("reader training step", "96 glyphs", call("reader_step")),
    Row("poca --help", "", "poca --help"),
    Row("idspect --help", "", "idspect --help"),
    Row("idspect decompose", "", "idspect decompose 欢迎光临"),
    Row("idspect inspect", "", "idspect inspect posters/1.png --text 欢迎光临 -o marked.png"),
    Row("idspect score", "8 posters", "idspect score posters -o scores.jsonl"),
    Row("idspect score, HTML", "8 posters", "idspect score posters -o report.html"),
    Row("idspect eval", "24 crops", "idspect eval labels.csv"),
    Row("idspect adapt", "24 crops", "idspect adapt labels.csv"),
    Row("idspect synth", "100 lines", "idspect synth out=run lines={scale}00 lines_per_shard=50"),
    Row("idspect train", "10 steps", f"idspect train {QUIET} eval_lines=2 steps={{scale}}0"),
    Row("poca sample", "8 prompts", SAMPLE),
    Row("poca sample --best-of 4", "8 prompts", f"{SAMPLE} --best-of 4"),
    Row("poca sample --repair 4", "8 prompts", f"{SAMPLE} --repair 4"),
    Row("poca train", "1 step", f"{TRAIN} steps={{scale}}"),
    Row("poca eval, a folder", "8 posters", "poca eval bare posters.txt"),
    Row("poca eval, a run", "64 signs", f"{A_RUN}; poca eval run signs.txt"),
    Row("poca export", "", f"{A_RUN}; poca export run --format merged"),
]


def work_in_this_process(function, settings, scale):
    import features
    import torch

    work = getattr(features, function)(scale, **settings)
    times = []
    for _ in range(features.CALLS):
        started = time.perf_counter()
        work()
        torch.get_device_module(features.DEVICE).synchronize()
        times.append(time.perf_counter() - started)
    measured = {"seconds": median(times[1:])}
    if torch.cuda.is_initialized():
        measured["GPU MiB"] = torch.cuda.max_memory_allocated() / 2**20
    Path("measured.json").write_text(json.dumps(measured))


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


def measure(row, scale, inputs):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if isinstance(row.work, tuple):
            process = spawn([*THIS_SCRIPT, "--call", json.dumps([*row.work, scale])], folder)
            return process | json.loads((folder / "measured.json").read_text())
        shutil.copytree(inputs(scale), folder, dirs_exist_ok=True)
        commands = map(str.split, row.work.format(scale=scale).split(";"))
        programs = Path(sys.executable).parent
        return [spawn([programs / name, *rest], folder) for name, *rest in commands][-1]


def main(words, scales, scratch):
    @cache
    def inputs(scale):
        (folder := scratch / str(scale)).mkdir()
        spawn([*THIS_SCRIPT, "--inputs", str(scale)], folder)
        return folder

    chosen = {row.name for row in ROWS if not words or any(word in row.name for word in words)}
    chosen |= {row.baseline for row in ROWS if row.name in chosen}
    results = {}
    print("| Feature | Small input | Seconds | Peak MiB | Times as fast |\n|---|---|---|---|---|")
    for row in (row for row in ROWS if row.name in chosen):
        own = [measure(row, scale, inputs) for scale in (scales if row.small_input else [1])]
        results[row.name] = own
        seconds = ", ".join(f"{result['seconds']:.3g}" for result in own)
        memory = ", ".join(f"{result['MiB']:,.0f}" for result in own)
        if "GPU MiB" in own[0]:
            memory += "; GPU " + ", ".join(f"{result['GPU MiB']:,.0f}" for result in own)
        pairs = zip(results.get(row.baseline, ()), own, strict=False)
        ratios = ", ".join(f"{base['seconds'] / ours['seconds']:.2f}" for base, ours in pairs)
        lead = ratios and f"{ratios} × {row.baseline}"
        print(f"| {row.name} | {row.small_input} | {seconds} | {memory} | {lead} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--call", arguments]:
            work_in_this_process(*json.loads(arguments))
        case ["--inputs", scale]:
            from inputs import write_files

            write_files(int(scale))
        case arguments:
            words = [word for word in arguments if word != "--small"]
            with TemporaryDirectory() as scratch:
                main(words, [1] if "--small" in arguments else [1, 10], Path(scratch))
