"""`make gpu-check`: a training step's time and memory at true size, on random weights.

    make gpu-check ARGS="[--small] [--blocks=N] [PRESET …] [key=value …]"

The models are written to the temporary folder, which needs 40 GB, and loaded as users' are. Only
the text encoders stay small. Each prompt's text is blended into its pictures, so that the reward
has work to do. `--blocks` makes the network shallower, and `--small` runs on any machine.
"""

import gc
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import diffusers
import pytest
import random_models
import torch
from helpers import draw_text
from torchvision.transforms.functional import to_tensor

from common.runs.log import read_metrics
from poca.commands.train import train
from poca.policy.rollout import _Batch

PRESETS = {"anytext-poca": "anytext"} | dict.fromkeys(
    ["qwen-idspect", "qwen-fast", "qwen-poca"], "qwen"
)
MORE = {"qwen-8bit": "qwen", "qwen-4bit": "qwen", "z-image": "z_image"}
WARM_UP, TIMED = 2, 3  # steps


def true_size(name, blocks):
    """The parts to exchange in a small pipeline. diffusers' defaults are the published sizes."""
    if name == "qwen":
        network = diffusers.QwenImageTransformer2DModel(
            num_layers=blocks or 60, joint_attention_dim=16
        )
        return {"transformer": network, "vae": diffusers.AutoencoderKLQwenImage()}
    network = diffusers.ZImageTransformer2DModel(n_layers=blocks or 30, cap_feat_dim=8)
    for token in (network.x_pad_token, network.cap_pad_token):  # diffusers leaves them unset
        token.data.zero_()
    decoder = random_models.vae((128, 256, 512, 512), 32, 2, latent_channels=16)
    return {"transformer": network, "vae": decoder}


def save_model(name, folder, small, blocks):
    if name == "anytext":
        return random_models.save_anytext(folder, true_width=not small)
    random_models.save(name, folder)
    if not small:
        torch.set_default_dtype(torch.bfloat16)
        with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
            parts = true_size(name, blocks)
        torch.set_default_dtype(torch.float32)
        for part, model in parts.items():
            shutil.rmtree(folder / part)
            model.save_pretrained(folder / part)


def blend_text(patch):
    decode = _Batch.decode

    def with_text(batch, latents):
        images = decode(batch, latents).nan_to_num()
        height, width = images.shape[2:]
        texts = ["\n".join(request.prompt.text) for request in batch.requests]
        signs = {
            t: draw_text({(8, 8): t}, (width, height), max(width // 12, 4)) for t in set(texts)
        }
        return images.lerp(torch.stack([to_tensor(signs[t]) for t in texts]).to(images), 0.8)

    patch.setattr(_Batch, "decode", with_text)


def check(preset, folder, small, more=(), blocks=None):
    """Returns the last step's metrics, with the median times of those after the warm-up."""
    name, run = (PRESETS | MORE)[preset], folder / "run"
    lines = (f"a {'big ' * n}sign: “欢迎光临{n}” “今日特价买一送{n}”\n" for n in range(9))
    (folder / "prompts.txt").write_text("".join(lines), "utf-8")
    settings = [f"out={run}", f"prompts={folder}/prompts.txt", "wandb.mode=disabled"]
    settings += ["prompts_per_step=2", *random_models.settings(name, folder / name)]
    settings += ["evaluation.steps=2", "rollouts_every=null", "checkpoint_every=99"]
    if small:
        settings += ["steps=1", "group_size=3", "rollout.steps=5"]
    else:
        settings += [f"steps={WARM_UP + TIMED}", "generator.size=512"]
    if not (folder / name).exists():
        save_model(name, folder / name, small, blocks)
    with pytest.MonkeyPatch.context() as patch:
        blend_text(patch)
        if name == "anytext":
            random_models.save_easyocr(folder, patch)
            settings.append(f"rewards.ocr.weights={folder}")
        if not preset.endswith("poca"):  # the text is the same in a group, which would be skipped
            settings.append("rewards.light._target_=helpers.brightness")
            settings += ["evaluation.measures.clip=null", "evaluation.measures.aesthetic=null"]
        else:
            for key, value in random_models.save_hps(folder, true_width=not small).items():
                settings += [
                    f"{at}.aesthetic.{key}={value}" for at in ("rewards", "evaluation.measures")
                ]
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()
        train([preset, *settings, *more])
    rows = read_metrics(run)[1:]
    shutil.rmtree(run)
    assert all(row["update/grad_norm"] > 0 for row in rows), "a step learned nothing"
    times = [f"time/{phase}" for phase in ("rollout", "rewards", "update")]
    return rows[-1] | {key: median(row[key] for row in rows[-TIMED:]) for key in times}


def main(arguments):
    small = "--small" in arguments
    blocks = next((int(x[9:]) for x in arguments if x.startswith("--blocks=")), None)
    if not (small or blocks or torch.cuda.is_available()):
        sys.exit("gpu-check needs a CUDA GPU; ARGS=--small runs it on small models")
    more = [x for x in arguments if "=" in x and not x.startswith("--")]
    jobs = [(preset, more) for preset in arguments if preset in PRESETS | MORE]
    if not jobs:
        jobs = [(preset, more) for preset in PRESETS | ({} if small else MORE)]
        large = ["generator.size=1024", "micro_batch=auto", *more]
        for own in [] if small else (["compile=false", *more], large):
            jobs += [("qwen-idspect", own), ("qwen-fast", own)]
    lines = []
    with TemporaryDirectory() as scratch:
        for preset, own in jobs:
            began = time.perf_counter()
            metrics = check(preset, Path(scratch), small, own, blocks)
            phases = ", ".join(
                f"{p} {metrics[f'time/{p}']:.1f} s" for p in ("rollout", "rewards", "update")
            )
            peak = torch.cuda.max_memory_allocated() / 2**30 if torch.cuda.is_available() else 0
            lines.append(
                f"{' '.join([preset, *own])}: two groups took {phases}; peak GPU memory "
                f"{peak:.1f} GiB; {time.perf_counter() - began:.0f} s in all"
            )
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
