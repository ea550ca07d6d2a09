"""What is timed through Python. Each function prepares its input, and returns the work.

`scale` is 1 or 10.
"""

import atexit
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import random_models
import torch
from helpers import draw_text, start
from inputs import posters, random_text, wordy_prompts
from torchvision.transforms.functional import to_tensor

from common.batches import batched
from common.config.hardware import default_device, uses_bf16
from common.config.loading import load_config
from common.config.parts import build
from common.io.provenance import fingerprint
from common.ocr.bands import Band
from common.ocr.engine import Spelling, Symbol, TextBox
from common.ocr.matching import match
from common.ocr.pictures import to_array
from common.text.prompts import Prompt, load_prompts
from idspect import Inspector, decompose, ids_reward
from idspect.lexicon.table import load_lexicon
from idspect.plugins.flow_grpo_client import idspect_score
from idspect.reader.training import ReaderTraining, ReaderTrainingConfig
from idspect.synth.lines import IDSynth, SynthConfig
from poca.config import PolicyConfig
from poca.parts import Drawing, Judges
from poca.rewards.clip import ClipScore
from poca.rewards.remote import ServerReward
from poca.training.data import PromptData
from poca.training.evaluation import fixed_requests
from poca.training.grpo import GRPO
from poca.training.plan import Plan

DEVICE = default_device(PolicyConfig().trainer)
SMALL_MODEL = """generator.size=64 micro_batch=16 gradient_checkpointing=false prompts=prompts.txt
rewards.ocr=null rewards.light._target_=helpers.brightness
evaluation.measures.clip=null evaluation.measures.aesthetic=null""".split()
CALLS = 4  # that run.py makes
_seeds = count()  # every call gets new input, so no cache can flatter it


def _fresh(make, work):
    inputs = [make(seed) for seed in range(CALLS)]
    return lambda: work(*inputs.pop())


def _module(*settings):
    config = load_config(PolicyConfig, settings, "poca")
    drawing = Drawing.from_config(config)
    data = PromptData(config, drawing.prepare)
    module = GRPO(config, data, drawing, Judges.from_config(config))
    module.load_models(DEVICE)
    return module.to(DEVICE).eval()


def _steps(module):
    optimizer = module.configure_optimizers()
    return lambda: module.learn(next(_seeds), optimizer)


def step(scale, preset="poca", settings=""):
    prompts = load_config(PolicyConfig, [preset], "poca").prompts_per_step
    own = "rollouts_every=null", f"prompts_per_step={prompts * scale}", *settings.split()
    return _steps(_module(preset, *own))


def large_step(scale, preset="qwen-fast", family="qwen", settings=""):
    """A large generator's preset, on a small random model."""
    sizes = {"layers": 6, "heads": 4, "head_width": 32} if family == "qwen" else {}
    random_models.save(family, Path(family), **sizes)
    lines = (f"a shop front at dusk, whose sign reads “欢迎光临{n}”\n" for n in range(50))
    Path("prompts.txt").write_text("".join(lines), "utf-8")
    own = f"prompts_per_step={2 * scale}", "rollouts_every=null", *settings.split()
    return _steps(_module(preset, *random_models.settings(family, family), *SMALL_MODEL, *own))


def plan(scale):
    config = load_config(PolicyConfig, ["qwen-fast"], "poca")
    prompts = [Prompt(str(n), width=512 + 64 * (n % 3), height=512) for n in range(48 * scale)]
    return lambda: Plan.make(config, prompts, next(_seeds), 8 * scale, 16).starts()


def difficulty(scale):
    module, size = _module(), 16 * scale
    return lambda: module.score_items(np.arange(size) + size * next(_seeds), samples=1)


def reward(scale, name):
    module = _module()
    prompts = module.data.prompts[:16]
    images = module.policy.pictures(fixed_requests(prompts), module.policy.rollout)
    judge = build(module.config.rewards[name], name)
    judge.load(prompts, DEVICE)
    return lambda: [judge(images.roll(next(_seeds), 3), prompts) for _ in range(scale)]


def clip_score(scale, language):
    """Four pictures of each prompt, which is new and about 300 tokens long."""
    judge = ClipScore()
    judge.load(wordy_prompts(1, language, CALLS), DEVICE)

    def make(seed):
        prompts = [p for p in wordy_prompts(4 * scale, language, seed) for _ in range(4)]
        return torch.rand(len(prompts), 3, 256, 256), prompts

    return _fresh(make, lambda x, prompts: list(map(judge, x.split(16), batched(prompts, 16))))


def inspector(scale, method="score", precision="auto", has_target=True, **kind):
    work = getattr(Inspector(device=str(DEVICE), precision=precision), method)
    return _fresh(
        lambda seed: posters(8 * scale, seed, **kind),
        lambda pictures, texts: work(pictures, texts if has_target else [None] * len(texts)),
    )


def rapidocr(scale, **kind):
    """Tuned: a picture on each core is faster than all cores on one picture."""
    from rapidocr import RapidOCR

    settings = {"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    engines = [RapidOCR(params=settings) for _ in range(torch.get_num_threads())]
    pool = ThreadPoolExecutor(len(engines))

    def read(picture):
        engine = engines.pop()
        engine(picture)
        engines.append(engine)

    return _fresh(
        lambda seed: posters(8 * scale, seed, **kind),
        lambda pictures, _: [*pool.map(read, pictures)],
    )


def served(scale, client):
    """Through `idspect serve`, on this machine."""
    server = start("idspect", "serve", "--port=0", f"--device={DEVICE}", stderr=subprocess.PIPE)
    atexit.register(server.kill)
    url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
    work = ServerReward(url) if client == "ours" else idspect_score(url=url)

    def make(seed):
        pictures, texts = posters(8 * scale, seed, group=4)
        images = torch.stack(list(map(to_tensor, pictures)))
        if client == "ours":
            return images, [Prompt("a poster", tuple(text)) for text in texts]
        return images, ["a poster"] * len(texts), None, texts

    return _fresh(make, work)


def transparent_picture(scale):
    side = round(1024 * scale**0.5)
    draw_text({(40, 40): "欢迎光临"}, (side, side), side // 6, "white", 0, "RGBA").save("a.png")
    return lambda: to_array("a.png")


def checksums(scale):
    for number in range(8 * scale):
        Path(f"{number}.bin").write_bytes(np.random.default_rng(number).bytes(2**24))
    return lambda: fingerprint(*sorted(Path().glob("*.bin")))


def alignment(scale):
    rng = np.random.default_rng(0)
    regions = [random_text(rng, 7) for _ in range(12 * scale)]
    crops = [decompose(region[:3] + random_text(rng, 1) + region[4:]) for region in regions]
    return lambda: ids_reward(crops[::-1], regions)


def matching(scale):
    rng = np.random.default_rng(0)
    regions = [random_text(rng, 7) for _ in range(12 * scale)]
    lines = []
    for row, region in enumerate(regions):
        read = region[:3] + random_text(rng, 1) + region[4:]
        symbols = [Symbol(character, 1, (n + 0.5) / 7) for n, character in enumerate(read)]
        band = Band(np.array([[0, 30 * row], [140, 30 * row]]), 24)
        lines.append(TextBox(band, np.empty((1, 1, 3)), Spelling(symbols)))
    return lambda: match(lines, regions[::-1])


def prompt_file(scale, suffix=".txt", scene="a baker's sign"):
    from pyarrow import csv, parquet, table

    rows = [f"{scene} that says 'Gate {n}' above “欢迎{n}”" for n in range(10_000 * scale)]
    path, columns = Path(f"many{suffix}"), table({"prompt": rows, "level": range(len(rows))})
    if suffix == ".txt":
        path.write_text("\n".join(rows), "utf-8")
    else:
        (csv.write_csv if suffix == ".csv" else parquet.write_table)(columns, path)
    return lambda: load_prompts(path)


def idsynth(scale, damage_share=0):
    synth = IDSynth(SynthConfig(damage_share=damage_share), load_lexicon(), seed=0)
    return lambda: [synth.line(next(_seeds)).text for _ in range(50 * scale)]


def reader_step(scale):
    config = ReaderTrainingConfig(batch_size=96 * scale, eval_lines=1)
    module = ReaderTraining(config, IDSynth(config.synth, load_lexicon(), 0), []).to(DEVICE)
    optimizer = module.configure_optimizers()

    def step():
        batch = {k: v.to(DEVICE) for k, v in module.data.make_batch(next(_seeds)).items()}
        with torch.autocast(DEVICE.type, torch.bfloat16, uses_bf16("auto", DEVICE)):
            loss = sum(module.losses(batch).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
