"""What is timed through Python. Each function prepares its input, and returns the work.

`scale` is 1 or 10. Work that returns a dict reports its phases.
"""

from itertools import count
from pathlib import Path

import numpy as np
import random_models
import torch
from helpers import draw_text

from common.config.hardware import default_device, uses_bf16
from common.config.loading import load_config
from common.config.parts import build
from common.ocr.bands import Band
from common.ocr.engine import Spelling, Symbol, TextBox
from common.ocr.matching import match
from common.text.characters import gb2312
from common.text.prompts import load_prompts
from idspect import Inspector, decompose, ids_reward
from idspect.lexicon.table import load_lexicon
from idspect.reader.training import ReaderTraining, ReaderTrainingConfig
from idspect.synth.lines import IDSynth, SynthConfig
from poca.config import PolicyConfig
from poca.parts import Drawing, Judges
from poca.training.data import PromptData
from poca.training.evaluation import fixed_requests
from poca.training.grpo import GRPO

DEVICE = default_device(PolicyConfig().trainer)
SMALL_QWEN = """generator.path=qwen generator.size=64 micro_batch=16 gradient_checkpointing=false
rewards.ocr=null rewards.light._target_=helpers.brightness prompts=prompts.txt
evaluation.measures.clip=null evaluation.measures.aesthetic=null""".split()
_seeds = count()  # every call gets new input, so no cache can flatter it


def random_text(rng, length):
    return "".join(rng.choice(list(gb2312(1)), length))


def posters(number):
    """512-pixel pictures of one to four lines, and their texts."""
    rng = np.random.default_rng(next(_seeds))
    texts = [
        [random_text(rng, rng.integers(4, 11)) for _ in range(1 + n % 4)] for n in range(number)
    ]
    places = [(30, 40 + 110 * row) for row in range(4)]
    pictures = [draw_text(dict(zip(places, t, strict=False)), (512, 512), 44) for t in texts]
    return pictures, texts


def _module(*settings):
    config = load_config(PolicyConfig, settings, "poca")
    drawing = Drawing.from_config(config)
    data = PromptData(config, drawing.prepare)
    module = GRPO(config, data, drawing, Judges.from_config(config))
    module.load_models(DEVICE)
    return module.to(DEVICE).eval()


def _steps(module):
    optimizer = module.configure_optimizers()

    def step():
        module.learn(next(_seeds), optimizer)
        return {k[5:]: v for k, v in module.training_metrics().items() if k.startswith("time/")}

    return step


def step(scale, preset="poca"):
    prompts = load_config(PolicyConfig, [preset], "poca").prompts_per_step
    return _steps(_module(preset, f"prompts_per_step={prompts * scale}"))


def qwen_step(scale, preset="qwen-fast"):
    random_models.save("qwen", Path("qwen"), layers=6, heads=4, head_width=32)
    lines = (f"a shop front at dusk, whose sign reads “欢迎光临{n}”\n" for n in range(50))
    Path("prompts.txt").write_text("".join(lines), "utf-8")
    return _steps(_module(preset, *SMALL_QWEN, f"prompts_per_step={2 * scale}"))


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


def inspector(scale, method="score", **settings):
    work = getattr(Inspector(device=str(DEVICE), **settings), method)
    inputs = [posters(8 * scale) for _ in range(4)]
    return lambda: work(*inputs[next(_seeds) % 4])


def rapidocr(scale):
    from rapidocr import RapidOCR

    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads()}
    engine = RapidOCR(params={"Global.log_level": "error", **threads})
    inputs = [posters(8 * scale) for _ in range(4)]
    return lambda: [engine(picture) for picture in inputs[next(_seeds) % 4][0]]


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


def prompt_file(scale):
    rows = (f"a baker's sign that says 'Gate {n}' above “欢迎{n}”\n" for n in range(10_000 * scale))
    Path("many.txt").write_text("".join(rows), "utf-8")
    return lambda: load_prompts(Path("many.txt"))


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
