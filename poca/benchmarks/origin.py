"""How a run draws a benchmark's pictures, and all that they then depend on."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from common.config.parts import TARGET
from common.console import console
from poca.benchmarks.config import Kind
from poca.parts import Drawing, check_change_pictures, load_run_config
from poca.policy.adapter import read_adapter

_QWEN_IMAGE = "poca.generators.qwen_image.QwenImage"
# As TextPecker draws Qwen-Image for the figures that it publishes.
_TEXTPECKER = {
    "generator.size": 1328,
    "generator.width": "null",
    "generator.height": "null",
    "generator.negative_prompt": " ",
    "evaluation.steps": 50,
    "evaluation.guidance": 4,
}


def drawing_for(run: Path, kind: Kind, overrides: Sequence[str]) -> Drawing:
    config = load_run_config(run, overrides)
    check_change_pictures(overrides, config)
    protocol = [] if kind == "prompts" else ["shapes=null"]
    is_guided = (config.evaluation.guidance or config.rollout.guidance) > 1  # not a distilled one
    is_textpeckers = kind in ("LongText-Bench", "GenTextEval")
    if is_textpeckers and is_guided and config.generator[TARGET] == _QWEN_IMAGE:
        protocol += [f"{key}={value}" for key, value in _TEXTPECKER.items()]
        console.print("Unless `set` says otherwise: 1,328 pixels and 50 steps, as in TextPecker")
    return Drawing.from_config(load_run_config(run, [*protocol, *overrides]))


def origin_of(drawing: Drawing, adapter: Path | None, seed: int) -> dict[str, Any]:
    config, free = drawing.config, getattr(drawing.generator, "may_change", ())
    return {
        "adapter": adapter and _checksum(adapter),
        "lora": adapter and asdict(config.lora),
        "weights": drawing.fingerprint,
        "generator": {key: value for key, value in config.generator.items() if key not in free},
        "sampler": config.sampler,
        "steps": config.evaluation.steps or config.rollout.steps,
        "guidance": config.evaluation.guidance or config.rollout.guidance,
        "shapes": config.shapes,
        "precision": config.trainer.precision,
        "seed": seed,
    }


def _checksum(adapter: Path) -> str:
    """Of the tensors: the same ones are not always saved as the same bytes."""
    digest = hashlib.sha256()
    for name, tensor in sorted(read_adapter(adapter)[0].items()):
        digest.update(name.encode() + tensor.float().numpy().tobytes())
    return digest.hexdigest()[:16]
