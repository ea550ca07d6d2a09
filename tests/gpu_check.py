"""One training step of each real preset at true width, on random weights: `make gpu-check`.

`--small` runs the same code on small models, on any machine. Name presets to run only those.
"""

import gc
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import random_models
import torch
from transformers import Qwen2_5_VLConfig

from common.runs.log import read_metrics
from poca.commands.train import train
from poca.generators import checkpoints, latent

PRESETS = {"anytext-poca": "anytext"} | dict.fromkeys(
    ["qwen-idspect", "qwen-fast", "qwen-poca"], "qwen"
)
QWEN_7B = {
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "rope_parameters": {"mrope_section": [16, 24, 24], "rope_type": "default", "rope_theta": 1e6},
}


def true_width_qwen(kind, folder, dtype, device="cuda"):
    """In place of reading 55 GB from disk. diffusers' default sizes are Qwen-Image's."""
    vision = {"hidden_size": 1280, "intermediate_size": 3420}
    config = (
        [Qwen2_5_VLConfig(text_config=QWEN_7B, vision_config=vision)]
        if folder.name == "text_encoder"
        else []
    )
    torch.set_default_dtype(dtype)
    try:
        with torch.device(device):
            return kind(*config).eval().requires_grad_(False)
    finally:
        torch.set_default_dtype(torch.float32)


def check(preset, folder, small):
    """Returns the step's metrics."""
    name = PRESETS[preset]
    (folder / "prompts.txt").write_text(
        "".join(f"a sign: “欢迎光临{n}”\n" for n in range(3)), "utf-8"
    )
    settings = [f"out={folder}/run", f"prompts={folder}/prompts.txt", "wandb.mode=disabled"]
    settings += ["steps=1", "prompts_per_step=2", *random_models.settings(name, folder / name)]
    settings += ["evaluation.steps=2"]
    settings += ["group_size=3", "rollout.steps=5"] if small else ["generator.size=512"]
    with pytest.MonkeyPatch.context() as patch:
        if name == "anytext":
            random_models.save_anytext(folder / name, true_width=not small)
            random_models.save_easyocr(folder, patch)
            settings.append(f"rewards.ocr.weights={folder}")
        else:
            random_models.save(name, folder / name)
            patch.setattr(
                latent, "load_model", checkpoints.load_model if small else true_width_qwen
            )
        if not preset.endswith("poca"):  # random weights write no text, and a flat group is skipped
            settings.append("rewards.light._target_=helpers.brightness")
            settings += ["evaluation.measures.clip=null", "evaluation.measures.aesthetic=null"]
        else:
            for key, value in random_models.save_hps(folder, true_width=not small).items():
                settings += [
                    f"{at}.aesthetic.{key}={value}" for at in ("rewards", "evaluation.measures")
                ]
        train([preset, *settings])
    return read_metrics(folder / "run")[-1]


if __name__ == "__main__":
    small = "--small" in sys.argv
    if not small and not torch.cuda.is_available():
        sys.exit("gpu-check needs a CUDA GPU; ARGS=--small runs it on small models")
    for preset in [name for name in PRESETS if name in sys.argv] or PRESETS:
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()
        with TemporaryDirectory() as scratch:
            metrics = check(preset, Path(scratch), small)
        phases = ", ".join(
            f"{p} {metrics[f'time/{p}']:.1f} s" for p in ("rollout", "rewards", "update")
        )
        peak = torch.cuda.max_memory_allocated() / 2**30 if torch.cuda.is_available() else 0
        print(f"{preset}: two groups took {phases}; peak GPU memory {peak:.1f} GiB")
