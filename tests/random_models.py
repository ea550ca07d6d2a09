"""Checkpoints of the real generators' architectures, in their published layouts, with random
weights. They are small unless said otherwise.
"""

import zlib

import diffusers
import open_clip
import torch
import transformers
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

from poca.generators.anytext.networks import HintEncoder
from poca.generators.anytext.recognizer import FEATURES, Recognizer

TARGETS = {
    "qwen": "poca.generators.qwen_image.QwenImage",
    "qwen21": "poca.generators.qwen_image21.QwenImage21",
    "z_image": "poca.generators.z_image.ZImage",
    "flux2": "poca.generators.flux2.Flux2",
    "klein": "poca.generators.flux2.Flux2Klein",
    "sdxl": "poca.generators.sdxl.StableDiffusionXL",
    "flux": "poca.generators.flux.Flux",
    "sd3": "poca.generators.sd3.StableDiffusion3",
    "sd15": "poca.generators.sd15.StableDiffusion",
    "anytext": "poca.generators.anytext.generator.AnyText",
}
SIZES = dict.fromkeys(TARGETS, 16) | {"qwen": 32, "qwen21": 32, "anytext": 64}
BYTES = sorted(ByteLevel.alphabet())


def settings(name, folder):
    """The overrides that make `poca` use what `save(name, folder)` wrote."""
    own = {
        "anytext": [f"generator.controlnet={folder}/controlnet"],
        "flux": ["generator.max_tokens=16"],
    } | {name: ["generator.max_tokens=48"] for name in ("z_image", "flux2", "klein")}
    common = [
        f"generator._target_={TARGETS[name]}",
        f"generator.path={folder}",
        f"generator.size={SIZES[name]}",
    ]
    return common + own.get(name, [])


def save(name, folder, **sizes):
    torch.manual_seed(0)
    if name == "anytext":
        save_anytext(folder)
    else:
        pipeline = globals()[name](**sizes)
        # With the default initialisation, a picture hardly depends on its latent or on a LoRA.
        for model in [
            pipeline.vae,
            *([pipeline.transformer] if name in ("qwen", "qwen21") else []),
        ]:
            for key, weight in model.named_parameters():
                weight.data = named_tensor(key, weight.shape) * (0.1 if "conv2" in key else 1)
        pipeline.save_pretrained(folder)


def named_tensor(name, shape):
    """Random values that depend on the name alone, so that other code can be given the same."""
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    values = torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
    if len(shape) > 1:
        return 1.3 * values / values[0].numel() ** 0.5
    return 0.1 * values + (0 if name.endswith(("bias", "running_mean")) else 1)


def clip_tokenizer():
    words = [*BYTES, *(f"{byte}</w>" for byte in BYTES), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {word: number for number, word in enumerate(words)}
    return transformers.CLIPTokenizer(vocabulary, [], model_max_length=77)


def clip_text(kind=transformers.CLIPTextModel, width=32, depth=2, vocabulary=514):
    config = transformers.CLIPTextConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=4 * width,
        projection_dim=width,
        num_hidden_layers=depth,
        num_attention_heads=max(width // 64, 1),
        bos_token_id=vocabulary - 2,
        eos_token_id=vocabulary - 1,
    )
    return kind(config)


def t5(width):
    pieces = ["<pad>", "</s>", "<unk>", "▁", *map(chr, range(33, 127))]
    tokenizer = transformers.T5Tokenizer([(piece, 0.0) for piece in pieces], extra_ids=0)
    config = transformers.T5Config(
        vocab_size=len(pieces), d_model=width, d_kv=8, d_ff=32, num_layers=1, num_heads=2
    )
    return transformers.T5EncoderModel(config), tokenizer


def vae(widths=(8, 8), groups=1, layers=1, kind=diffusers.AutoencoderKL, **options):
    return kind(
        block_out_channels=widths,
        down_block_types=["DownEncoderBlock2D"] * len(widths),
        up_block_types=["UpDecoderBlock2D"] * len(widths),
        norm_num_groups=groups,
        layers_per_block=layers,
        **options,
    )


def qwen(layers=2, heads=2, head_width=16):
    text = {
        "vocab_size": 300,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "rope_parameters": {"mrope_section": [1, 1, 2], "rope_type": "default", "rope_theta": 1e6},
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    vision = {
        "depth": 1,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_heads": 2,
        "out_hidden_size": 16,
    }
    config = transformers.Qwen2_5_VLConfig(text_config=text, vision_config=vision)
    pipeline = diffusers.QwenImagePipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(
            use_dynamic_shifting=True, max_shift=0.9, max_image_seq_len=8192, shift_terminal=0.02
        ),
        vae=diffusers.AutoencoderKLQwenImage(
            latents_mean=[0.1, -0.1] * 8,
            latents_std=[0.8, 1.2] * 8,
            base_dim=8,
            dim_mult=[1, 1, 1, 1],
            num_res_blocks=1,
        ),
        text_encoder=transformers.Qwen2_5_VLForConditionalGeneration(config),
        tokenizer=transformers.Qwen2Tokenizer({byte: n for n, byte in enumerate(BYTES)}, []),
        transformer=diffusers.QwenImageTransformer2DModel(
            num_layers=layers,
            attention_head_dim=head_width,
            num_attention_heads=heads,
            joint_attention_dim=16,
            axes_dims_rope=(head_width // 2, head_width // 4, head_width // 4),
        ),
    )
    # As with the real tokenizer, the template's start is the 34 tokens that are dropped.
    start, end = pipeline.prompt_template_encode.split("{}")
    pipeline.tokenizer.add_tokens([start[33:], end])
    return pipeline


def chat_tokenizer():
    special = ["<|im_start|>", "<|im_end|>", "<|image_pad|>", "<|video_pad|>", "[IMG]"]
    tokenizer = transformers.Qwen2Tokenizer({byte: n for n, byte in enumerate(BYTES)}, [])
    tokenizer.add_tokens(special, special_tokens=True)
    tokenizer.chat_template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ m.content if m.content is string else m.content[0].text }}<|im_end|>\n{% endfor %}"
    )
    return tokenizer


def language_model(depth):
    """The settings that Qwen3's and Mistral's configs share."""
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
    widths = {"vocab_size": 300, "hidden_size": 8, "intermediate_size": 8}
    return {"num_hidden_layers": depth, "initializer_range": 0.3, **heads, **widths}


def qwen21(sample_sigmas=None):
    rope = {"mrope_section": [2, 1, 1], "rope_type": "default", "rope_theta": 1e6}
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1}
    config = transformers.Qwen3VLConfig(
        text_config=language_model(1) | {"rope_parameters": rope},
        vision_config=vision | {"out_hidden_size": 8, "deepstack_visual_indexes": []},
    )
    tokenizer = chat_tokenizer()
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(),
        chat_template=tokenizer.chat_template,
    )
    decoder = diffusers.AutoencoderKLQwenImage21(
        4, 4, 8, [1] * 5, 1, latents_mean=[0.1, -0.1] * 4, latents_std=[0.8, 1.2] * 4
    )
    transformer = diffusers.QwenImage21Transformer2DModel(
        in_channels=8,
        out_channels=8,
        num_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        context_in_dim=8,
        axes_dims_rope=(8, 4, 4),
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=not sample_sigmas)
    encoder = transformers.Qwen3VLForConditionalGeneration(config)
    return diffusers.QwenImage21Pipeline(
        scheduler, decoder, encoder, processor, transformer, sample_sigmas
    )


def z_image():
    transformer = diffusers.ZImageTransformer2DModel(
        in_channels=4,
        dim=32,
        n_layers=1,
        n_refiner_layers=1,
        n_heads=2,
        n_kv_heads=2,
        cap_feat_dim=8,
        axes_dims=[8, 4, 4],
    )
    encoder = transformers.Qwen3Model(transformers.Qwen3Config(**language_model(2)))
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3)
    decoder = vae(scaling_factor=0.36, shift_factor=0.12)
    return diffusers.ZImagePipeline(scheduler, decoder, encoder, chat_tokenizer(), transformer)


def flux2_parts(encoder, tokenizer, guidance_embeds):
    transformer = diffusers.Flux2Transformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=3 * 8,
        axes_dims_rope=(4, 4, 4, 4),
        guidance_embeds=guidance_embeds,
    )
    decoder = vae(kind=diffusers.AutoencoderKLFlux2, latent_channels=4)
    decoder.bn.running_mean.normal_(std=0.2)
    decoder.bn.running_var.uniform_(0.5, 2)
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    return scheduler, decoder, encoder, tokenizer, transformer


def flux2():
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.Mistral3Config(
        vision_config=transformers.PixtralVisionConfig(num_hidden_layers=1, **vision),
        text_config=transformers.MistralConfig(**language_model(30)),  # layer 30 is read
    )
    tokenizer = chat_tokenizer()
    system = "{% for m in messages[1:] %}"  # byte by byte, its message would fill max_tokens
    processor = transformers.PixtralProcessor(
        transformers.PixtralImageProcessor(),
        tokenizer,
        chat_template=tokenizer.chat_template.replace("{% for m in messages %}", system),
    )
    encoder = transformers.Mistral3ForConditionalGeneration(config)
    return diffusers.Flux2Pipeline(*flux2_parts(encoder, processor, True))


def klein(is_distilled=False):
    encoder = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**language_model(27)))
    parts = flux2_parts(encoder, chat_tokenizer(), False)
    return diffusers.Flux2KleinPipeline(*parts, is_distilled)


def flux():
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=32,
        pooled_projection_dim=32,
        guidance_embeds=True,
        axes_dims_rope=(4, 4, 8),
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    decoder = vae(scaling_factor=0.36, shift_factor=0.12)
    return diffusers.FluxPipeline(
        scheduler, decoder, clip_text(), clip_tokenizer(), *t5(32), transformer
    )


def sd3():
    transformer = diffusers.SD3Transformer2DModel(
        sample_size=16,
        in_channels=4,
        out_channels=4,
        num_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=64,
        caption_projection_dim=32,
        pooled_projection_dim=64,
        pos_embed_max_size=16,
        dual_attention_layers=(0,),
        qk_norm="rms_norm",
    )
    first, second = (
        (clip_text(transformers.CLIPTextModelWithProjection), clip_tokenizer()) for _ in "12"
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3)
    decoder = vae(scaling_factor=1.53, shift_factor=0.06)
    return diffusers.StableDiffusion3Pipeline(
        transformer, scheduler, decoder, *first, *second, *t5(64)
    )


def small_unet(text_width, **options):
    return diffusers.UNet2DConditionModel(
        block_out_channels=(16, 32),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=2,
        cross_attention_dim=text_width,
        **options,
    )


def sd15():
    scheduler = diffusers.DDIMScheduler(
        1000,
        0.00085,
        0.012,
        "scaled_linear",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
    )
    parts = vae(), clip_text(), clip_tokenizer(), small_unet(32), scheduler
    return diffusers.StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False)


def sdxl():
    unet = small_unet(
        64,
        addition_embed_type="text_time",
        addition_time_embed_dim=8,
        projection_class_embeddings_input_dim=6 * 8 + 32,
    )
    scheduler = diffusers.EulerDiscreteScheduler(
        1000, 0.00085, 0.012, "scaled_linear", timestep_spacing="leading", steps_offset=1
    )
    encoders = clip_text(), clip_text(transformers.CLIPTextModelWithProjection)
    tokenizers = clip_tokenizer(), clip_tokenizer()
    return diffusers.StableDiffusionXLPipeline(vae(), *encoders, *tokenizers, unet, scheduler)


def save_anytext(folder, true_width=False):
    if true_width:
        unet = diffusers.UNet2DConditionModel(cross_attention_dim=768)
        decoder, clip = (
            vae((128, 256, 512, 512), 32, 2),
            clip_text(width=768, depth=12, vocabulary=49408),
        )
    else:
        unet, decoder, clip = small_unet(32), vae((8, 8, 8, 8)), clip_text(vocabulary=49408)
    for name, model in [("unet", unet), ("vae", decoder), ("text_encoder", clip)]:
        model.save_pretrained(folder / name)
    controlnet = diffusers.ControlNetModel.from_unet(unet)
    controlnet.controlnet_cond_embedding = HintEncoder(unet.conv_in.out_channels)
    (folder / "controlnet").mkdir()
    save_file(
        {
            name: named_tensor(name, tensor.shape).half()
            for name, tensor in controlnet.state_dict().items()
        },
        folder / "controlnet" / "diffusion_pytorch_model.fp16.safetensors",
    )
    extras = folder / "text_embedding_module"
    (extras / "OCR").mkdir(parents=True)
    torch.save(Recognizer().state_dict(), extras / "OCR" / "ppv3_rec.pth")
    save_file(
        torch.nn.Linear(FEATURES, clip.config.hidden_size).state_dict(), extras / "proj.safetensors"
    )


def save_hps(folder, true_width=False):
    """Returns the reward's settings."""
    architecture = "ViT-H-14" if true_width else "small-hps"
    if not true_width:
        (folder / "small-hps.json").write_text(
            '{"embed_dim": 32, "text_cfg": {"width": 64, "heads": 1, "layers": 2},'
            ' "vision_cfg": {"image_size": 224, "patch_size": 14, "width": 64, "layers": 2}}'
        )
        open_clip.add_model_config(folder / "small-hps.json")
    with torch.device("meta"):
        shapes = open_clip.CLIP(**open_clip.get_model_config(architecture)).state_dict()
    state = {name: named_tensor(name, tensor.shape).half() for name, tensor in shapes.items()}
    torch.save({"state_dict": state}, folder / "hps.pt")
    return {"architecture": architecture, "weights": str(folder / "hps.pt")}


def save_easyocr(folder, patch):
    """`patch` is a pytest MonkeyPatch: EasyOCR checks its files against published checksums."""
    from easyocr import config, craft, utils
    from easyocr.model.vgg_model import Model

    entries = config.detection_models["craft"], config.recognition_models["gen2"]["zh_sim_g2"]
    models = craft.CRAFT(), Model(1, 256, 256, len(entries[1]["characters"]) + 1)
    for entry, model in zip(entries, models, strict=True):
        state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
        torch.save(state, folder / entry["filename"])
        patch.setitem(entry, "md5sum", utils.calculate_md5(folder / entry["filename"]))
