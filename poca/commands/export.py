"""`poca export`: a run's adapter for other programs."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import torch
from torch import Tensor

from common.console import console
from common.errors import require
from common.io.files import new_folder
from common.io.weights import write_tensors
from poca.parts import Drawing, adapter_folder, load_run_config
from poca.policy.adapter import is_untrained, read_adapter
from poca.policy.lora_files import ADAPTER_FILE, LoraFile

Format = Literal["diffusers", "comfyui", "merged"]


def comfyui_tensors(tensors: dict[str, Tensor], alpha: float) -> dict[str, Tensor]:
    """ComfyUI knows a transformer's layers by their diffusers names, and a U-Net's by Kohya's."""
    renamed = {}
    for name, tensor in tensors.items():
        layer, half, _ = name.rsplit(".", 2)
        if layer.startswith("unet."):
            layer = "lora_" + layer.replace(".", "_")
        renamed[f"{layer}.{'lora_down' if half == 'lora_A' else 'lora_up'}.weight"] = tensor
        renamed[f"{layer}.alpha"] = torch.tensor(alpha)
    return renamed


def export(run: Path, kind: Format, output: Path | None, best: bool, step: int | None) -> None:
    config, folder = load_run_config(run), adapter_folder(run, best, step)
    require(
        not (best and is_untrained(folder)), "nothing was written; leave out --best for the last"
    )
    tensors, metadata = read_adapter(folder)
    whole = {"bits": 16, "offload": None}  # a change cannot be merged into quantised weights
    config.generator |= {key: value for key, value in whole.items() if key in config.generator}
    drawing = Drawing.from_config(config)
    output = output or run / "export" / kind
    if kind != "merged" and output.suffix != ".safetensors":
        output /= ADAPTER_FILE
    is_free = not output.exists() or (output.is_dir() and not any(output.iterdir()))
    require(is_free, f"{output} exists; remove it, or choose another with -o")

    if kind == "merged":
        with TemporaryDirectory() as cache:
            policy = drawing.load_trained([], Path(cache), torch.device("cpu"), folder)
        policy.adapter.layers.merge()
        policy.network.unload_lora()
        for parameter in policy.network.parameters():
            parameter.data = parameter.data.contiguous()
        with new_folder(output) as partial:
            policy.network.save_pretrained(partial)
    else:
        if kind == "comfyui":
            require(drawing.generator.component, "ComfyUI cannot run this run's generator")
            alpha = LoraFile.read(folder).settings["lora_alpha"]
            tensors, metadata = comfyui_tensors(tensors, float(alpha)), {"format": "pt"}
        write_tensors(output, tensors, metadata)
    console.print(f"Wrote {output}")
