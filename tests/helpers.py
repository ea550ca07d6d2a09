"""What several test files need, and simple rewards for configs to name."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from typer.testing import CliRunner

from common.config.loading import load_config
from common.places import Patch, Place, Placed
from common.runs.log import read_metrics
from common.text.fonts import default_face
from poca.config import PolicyConfig
from poca.parts import Drawing

# A run that needs no CLIP and takes a second or two.
TINY = [
    "prompts=prompts.txt",
    "steps=3",
    "group_size=4",
    "rollout.steps=3",
    "rollout.noisy_window=[0,1]",
    "rollout.noisy_steps=null",
    "curriculum.samples=2",
    "lora.rank=2",
    "lora.alpha=2",
    "lr=0.001",
    "kl_weight=0",
    "ema_decay=null",
    "generator.size=128",
    "evaluation.count=2",
    "evaluation.measures.clip=null",
    "evaluation.measures.aesthetic=null",
    "rewards.ocr._target_=helpers.brightness",
    "rewards.clip._target_=helpers.contrast",
    "rewards.aesthetic=null",
    "rollouts_every=null",
    "wandb.mode=disabled",
    "trainer.accelerator=cpu",
]


def brightness(images, prompts):
    return images.mean((1, 2, 3))


def contrast(images, prompts):
    return images.std((1, 2, 3))


def placed_brightness(images, prompts):
    return [Placed(x, [Place(None, x)]) for x in brightness(images, prompts).tolist()]


class BrightLeftDarkRight:
    """A reward with a loss."""

    def __call__(self, images, prompts):
        height, width = images.shape[2:]
        patch = Patch(np.array([[(0, y), (width, y)] for y in (0, height)]), "A")
        scores = (-self.loss(images, None, None)).tolist()
        return [Placed(x, [Place(None, x)], patches=[patch]) for x in scores]

    def loss(self, images, patches, seeds):
        halves = (image.chunk(2, 2) for image in images)
        return torch.stack([right.mean() - left.mean() for left, right in halves])


def constant(images, prompts, value=1.0):
    return [float(value)] * len(images)


def fails_on_request(images, prompts):
    """In the third step of `run`, on the last rank, while the file `fail` exists."""
    is_last = not dist.is_initialized() or dist.get_rank() == dist.get_world_size() - 1
    if is_last and len(read_metrics(Path("run"))) > 2 and Path("fail").exists():
        if Path("fail").read_text() == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ConnectionError("the judge is away")
    return contrast(images, prompts)


class MostlyTheFirstRank:
    """An advantage for three groups of three."""

    def __call__(self, rewards):
        return torch.tensor([1, -2, 0.5]) * self.selected(rewards)

    def selected(self, rewards):
        return torch.tensor([[1, 1, 0], [1, 0, 1], [0, 0, 1]]).bool()[: len(rewards)]


class OnlyTheFirstGroup:
    """An advantage that leaves all of an update with the rank that drew that group."""

    def __call__(self, rewards):
        centred = rewards[..., 0] - rewards[..., 0].mean(1, keepdim=True)
        return centred * (torch.arange(len(rewards)) == 0)[:, None]


def load_policy(prompts, *settings):
    drawing = Drawing.from_config(load_config(PolicyConfig, [*TINY, *settings], "poca"))
    prepared = list(map(drawing.prepare, prompts))
    return drawing.load_policy(prepared, Path("cache"), torch.device("cpu"))


def write_prompts(count=24):
    lines = (f'a red metal sign that says "Gate {number}"\n' for number in range(count))
    Path("prompts.txt").write_text("".join(lines))


def run(command, *arguments, status=0):
    """Run `poca` or `idspect` in this process."""
    app = __import__(f"{command}.cli", fromlist=["app"]).app
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def start(command, *arguments, variables=None, **options):
    """Start the installed command in a process of its own."""
    program = Path(sys.executable).with_name(command)
    tests = Path(__file__).parent
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [tests, tests.parent]))}
    environment |= variables or {}
    options = {"stdout": subprocess.DEVNULL, "text": True} | options
    return subprocess.Popen([program, *arguments], env=environment, **options)


def adapter(run_folder, name="lora"):
    return load_file(Path(run_folder) / name / "pytorch_lora_weights.safetensors")


def untimed_metrics(folder):
    rows = read_metrics(Path(folder))
    return [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def draw_text(placed, size=(400, 200), em=40, ink="black", ground="white", mode="RGB"):
    """`placed` maps (x, y) to text. A newline between characters makes a column."""
    picture = Image.new(mode, size, ground)
    for corner, text in placed.items():
        ImageDraw.Draw(picture).text(corner, text, ink, default_face().at(em), spacing=-2)
    return picture


def weighed(images, prompts, weights, log):
    """A reward that reads one file and writes another."""
    with Path(log).open("a") as file:
        file.write("called\n")
    return images.mean((1, 2, 3)) * float(np.load(weights))


def fails_in_evaluation(images, prompts):
    """After the second step of `run`, while the file `fail` exists."""
    if Path("fail").exists() and len(read_metrics(Path("run"))) == 2:
        raise ConnectionError("the judge is away")
    return contrast(images, prompts)
