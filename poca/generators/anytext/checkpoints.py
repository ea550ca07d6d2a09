"""AnyText's two published layouts: the authors' one file, and the diffusers port's folders."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from diffusers.loaders import single_file_utils as convert
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel

from common.errors import InputError, require
from common.io.weights import check_tensors, load_state, read_tensors
from poca.generators.anytext.networks import HintEncoder, PromptEncoder
from poca.generators.anytext.recognizer import FEATURES, Recognizer
from poca.generators.checkpoints import load_model, part_files

State = dict[str, Tensor]
HINT = "controlnet_cond_embedding."
_CLIP = "cond_stage_model.transformer.text_model."
_PARTS = {"unet": UNet2DConditionModel, "vae": AutoencoderKL, "text_encoder": CLIPTextModel}


class Models(NamedTuple):
    unet: Any
    vae: Any
    controlnet: Any  # takes the encoded hint as its `controlnet_cond`
    hint_encoder: HintEncoder
    prompt_encoder: PromptEncoder


def from_folders(folder: Path, controlnet_folder: Path) -> Models:
    unet, vae, clip = (
        load_model(kind, folder / name, torch.float32) for name, kind in _PARTS.items()
    )
    extras = map(read_tensors, _extra_files(folder, controlnet_folder))
    return _assemble(folder, unet, vae, clip, *extras)


def files_in(folder: Path, controlnet_folder: Path) -> list[Path]:
    parts = [path for name in _PARTS for path in part_files(folder / name)]
    return parts + _extra_files(folder, controlnet_folder)


def _extra_files(folder: Path, controlnet_folder: Path) -> list[Path]:
    controlnet_files = sorted(controlnet_folder.glob("diffusion_pytorch_model*.safetensors"))
    require(controlnet_files, f"{controlnet_folder} has no diffusion_pytorch_model*.safetensors")
    extras = folder / "text_embedding_module"
    return [controlnet_files[-1], extras / "OCR" / "ppv3_rec.pth", extras / "proj.safetensors"]


def from_original(path: Path) -> Models:
    """anytext_v1.1.ckpt has no config, so widths are read off its tensors."""
    state = read_tensors(path)
    try:
        unet, vae, clip = _empty_stable_diffusion(state)
        controlnet = convert.convert_controlnet_checkpoint(state, unet.config)
        converted = [
            convert.convert_ldm_unet_checkpoint(state, unet.config),
            convert.convert_ldm_vae_checkpoint(state, vae.config),
            {k: v for k, v in _under(_CLIP, state).items() if not k.endswith("position_ids")},
        ]
    except KeyError as error:
        raise InputError(f"{path} lacks tensors: {error}") from None
    for block in ("glyph_block.", "position_block.", "fuse_block."):  # diffusers drops these
        tensors = _under(f"control_model.{block}", state)
        controlnet |= {HINT + block + name: tensor for name, tensor in tensors.items()}
    extras = controlnet, _under("text_predictor.", state), _under("embedding_manager.proj.", state)

    used = {tensor.data_ptr() for part in (*converted, *extras) for tensor in part.values()}
    # Names without a dot are the noise schedule, which is worked out anew.
    weights = (name for name in state if "." in name and not name.endswith("position_ids"))
    check_tensors(path, [], [name for name in weights if state[name].data_ptr() not in used])
    for model, part in zip((unet, vae, clip), converted, strict=True):
        load_state(model, part, path)
    return _assemble(path, unet, vae, clip, *extras)


def _under(prefix: str, state: State) -> State:
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}


def _empty_stable_diffusion(state: State) -> tuple[Any, Any, Any]:
    width = len(state["model.diffusion_model.input_blocks.0.0.weight"])
    vae_width = len(state["first_stage_model.encoder.conv_in.weight"])
    text_width = len(state[f"{_CLIP}final_layer_norm.weight"])
    text_depth = len({name.split(".")[0] for name in _under(f"{_CLIP}encoder.layers.", state)})
    unet = UNet2DConditionModel(
        block_out_channels=[width * n for n in (1, 2, 4, 4)], cross_attention_dim=text_width
    )
    vae = AutoencoderKL(
        block_out_channels=[vae_width * n for n in (1, 2, 4, 4)],
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        layers_per_block=2,
    )
    text_config = CLIPTextConfig(
        hidden_size=text_width,
        intermediate_size=4 * text_width,
        num_attention_heads=text_width // 64,
        num_hidden_layers=text_depth,
    )
    return unet, vae, CLIPTextModel(text_config)


def _assemble(
    source: Path, unet: Any, vae: Any, clip: Any, control: State, ocr: State, projection: State
) -> Models:
    controlnet = ControlNetModel.from_unet(unet, load_weights_from_unet=False)
    controlnet.controlnet_cond_embedding = hint_encoder = HintEncoder(unet.conv_in.out_channels)
    load_state(controlnet, control, f"the ControlNet of {source}")
    controlnet.controlnet_cond_embedding = nn.Identity()  # the hint is the same at every step

    width = clip.config.hidden_size
    to_token: nn.Module = nn.Linear(FEATURES, width)
    if "weight" not in projection:  # checkpoints from after June 2024
        to_token = nn.Sequential(to_token, nn.LayerNorm(width))
    load_state(to_token, projection, f"the projection of {source}")
    recognizer = load_state(Recognizer(), ocr, f"the recogniser of {source}")
    return Models(unet, vae, controlnet, hint_encoder, PromptEncoder(clip, recognizer, to_token))
