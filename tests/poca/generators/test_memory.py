"""A frozen network in fewer bits, or offloaded."""

from itertools import count
from pathlib import Path

import diffusers
import peft
import pytest
import random_models
import torch
from bench.memory import sums
from helpers import TINY, adapter, assert_identical, run, write_prompts
from PIL import Image
from stock import PROMPTS, load_generator, stock_picture, stock_pipeline
from torchvision.transforms.functional import to_tensor

from poca.generators.memory import quantization
from poca.training.evaluation import fixed_requests

NETWORK = diffusers.QwenImageTransformer2DModel


@pytest.fixture
def folder(model_folder):
    return model_folder("qwen", heads=4, head_width=32)  # wide enough for NF4's groups


def lora_gradient(generator):
    network = generator.network
    torch.manual_seed(0)
    network.add_adapter(peft.LoraConfig(r=2, target_modules=["to_q"], init_lora_weights=False))
    network.enable_gradient_checkpointing()
    latents, sigma = torch.randn(2, *generator.latent_shape()), torch.full((2,), 0.5)
    generator.predict(latents, sigma, generator.encode(PROMPTS), 2).square().sum().backward()
    return torch.cat([x.grad.flatten() for x in network.parameters() if x.requires_grad])


@pytest.mark.parametrize(("bits", "error"), [(8, 0.03), (4, 0.3)])
def test_fewer_bits_take_less_room_and_give_nearly_the_same_gradient(bits, error, folder):
    whole, small = load_generator("qwen", folder), load_generator("qwen", folder, bits=bits)
    weight = small.network.transformer_blocks[1].img_mlp.net[2].weight
    held = sum(getattr(weight, name).nbytes for name in weight.__tensor_flatten__()[0])
    assert 8 * held / weight.numel() == pytest.approx(bits, abs=0.3)
    exact = lora_gradient(whole)
    assert 0 < (lora_gradient(small) - exact).norm() < error * exact.norm()


def test_offloading_changes_no_encoding_or_gradient(folder, monkeypatch):
    """To disk, which wipes a layer's weights after each call, as leaving a GPU would."""
    exact = lora_gradient(load_generator("qwen", folder))
    Path("cache").rename("earlier")
    offload, numbers = diffusers.hooks.apply_group_offloading, count()

    def to_disk(*arguments, **options):
        offload(*arguments, **options, offload_to_disk_path=f"disk/{next(numbers)}")

    monkeypatch.setattr(diffusers.hooks, "apply_group_offloading", to_disk)
    assert_identical(lora_gradient(load_generator("qwen", folder, offload="all")), exact)
    assert len(list(Path("disk").iterdir())) == 1 + 2 * 14  # the encoder, and two blocks' layers


@pytest.mark.parametrize("setting", ["bits=8", "bits=4", "offload=all"])
def test_a_run_resumes_and_its_export_gives_its_picture(setting, folder):
    write_prompts(10)
    train = ["train", *TINY, *random_models.settings("qwen", folder), "curriculum=null", "lr=0.02"]
    train += [f"generator.{setting}", "gradient_checkpointing=true"]
    run("poca", *train, "out=whole", "steps=2")
    run("poca", *train, "out=run", "steps=1")
    run("poca", *train, "out=run", "steps=2")
    assert_identical(adapter("run"), adapter("whole"))

    run("poca", "sample", "run", PROMPTS[0].prompt)
    for kind in ("diffusers", "merged"):
        run("poca", "export", "run", "--format", kind)

    def picture(pipeline):
        return stock_picture("qwen", pipeline, fixed_requests(PROMPTS)[0], (4, 64), 1)

    whole = stock_pipeline(folder)
    whole.load_lora_weights("run/export/diffusers")
    merged = stock_pipeline(folder, transformer=NETWORK.from_pretrained("run/export/merged"))
    torch.testing.assert_close(picture(merged), picture(whole), atol=1e-4, rtol=0)
    if "bits" in setting:
        config = quantization(NETWORK, folder / "transformer", int(setting[-1]))
        network = NETWORK.from_pretrained(
            folder / "transformer", quantization_config=config, dtype=torch.float32
        )
        whole = stock_pipeline(folder, transformer=network)
        whole.load_lora_weights("run/export/diffusers")
    ours = to_tensor(Image.open("picture.png"))
    torch.testing.assert_close(picture(whole), ours, atol=0.51 / 255, rtol=0)
    assert (picture(stock_pipeline(folder)) - ours).abs().max() > 0.01


@pytest.mark.parametrize(
    ("preset", "gib"),
    [("qwen-8bit", 32), ("qwen-4bit", 24), ("z-image", 24), ("klein", 24), ("klein-base", 24)],
)
def test_a_preset_fits_its_card_by_the_sums(preset, gib):
    assert max(sums(preset).values()) < gib - 1
