"""Other programs' LoRAs, against what PEFT and diffusers make of them."""

from pathlib import Path

import peft
import pytest
import random_models
import torch
from diffusers import FluxTransformer2DModel
from safetensors.torch import save_file

from common.errors import InputError
from poca.commands.export import comfyui_tensors
from poca.policy.lora_files import LoraFile


def changes(source, network, pipeline=None):
    factors = LoraFile.read(Path(source)).factors_for(network, pipeline)
    return {name: f.scale * f.up.flatten(1) @ f.down.flatten(1) for name, f in factors.items()}


@pytest.mark.parametrize("form", ["peft", "diffusers", "comfyui"])
def test_each_form_gives_the_change_that_peft_applies(form):
    own = {"rank_pattern": {"conv1": 5}, "alpha_pattern": {"to_q": 1}, "use_rslora": True}
    config = peft.LoraConfig(
        r=3,
        lora_alpha=7,
        target_modules=["to_q", "to_out.0", "conv1"],
        init_lora_weights=False,
        **({} if form == "comfyui" else own),
    )
    network = random_models.small_unet(32)
    if form == "peft":
        peft.get_peft_model(network, config).save_pretrained("lora")
    else:
        network.add_adapter(config)
    if form == "diffusers":
        network.save_lora_adapter("lora")
    if form == "comfyui":
        tensors = {f"unet.{k}": v for k, v in peft.get_peft_model_state_dict(network).items()}
        save_file(comfyui_tensors(tensors, 7.0), "lora.safetensors")
    wanted = {
        name: layer.get_delta_weight("default").flatten(1)
        for name, layer in network.named_modules()
        if hasattr(layer, "lora_A")
    }
    torch.testing.assert_close(
        changes(next(Path().glob("lora*")), random_models.small_unet(32)), wanted
    )


def kohya(layer, rows, columns):
    down, up = torch.randn(2, columns), torch.randn(rows, 2)
    halves = {"lora_down.weight": down, "lora_up.weight": up, "alpha": torch.tensor(1.0)}
    save_file({f"lora_unet_{layer}.{key}": x for key, x in halves.items()}, "l.safetensors")
    return up @ down / 2


def test_the_names_of_a_models_own_authors():
    with torch.device("meta"):
        flux = FluxTransformer2DModel(num_layers=1, num_single_layers=0, attention_head_dim=128)
    whole = kohya("double_blocks_0_img_attn_qkv", 3 * 3072, 3072)
    found = changes("l.safetensors", flux, "FluxPipeline")
    joined = torch.cat([found[f"transformer_blocks.0.attn.to_{part}"] for part in "qkv"])
    assert torch.allclose(joined, whole, atol=1e-5)

    whole = kohya("input_blocks_1_1_transformer_blocks_0_attn1_to_q", 16, 16)
    found = changes("l.safetensors", random_models.small_unet(32), "StableDiffusionXLPipeline")
    layer = "down_blocks.0.attentions.0.transformer_blocks.0.attn1.to_q"
    torch.testing.assert_close(found, {layer: whole})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["conv_in.lora_A.weight"], "only half of conv_in"),
        (["conv_in.lora_A.weight", "conv_in.lora_B.weight"], "another shape"),
        (["conv_in.lora_A.weight", "conv_in.dora_scale"], "no plain LoRA: it has conv_in.dora"),
        (["text_encoder.q.lora_A.weight", "text_encoder.q.lora_B.weight"], "lacks: text_encoder"),
    ],
)
def test_nothing_is_left_out_silently(keys, message):
    save_file({key: torch.ones(2, 2) for key in keys}, "l.safetensors")
    with pytest.raises(InputError, match=message):
        changes("l.safetensors", random_models.small_unet(32), "StableDiffusionPipeline")
