"""Model folders as they are published, and the prompt cache that belongs to them."""

import json
import shutil
from pathlib import Path

import httpx
import pytest
import torch
from diffusers import DiffusionPipeline, UNet2DConditionModel
from helpers import assert_identical
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import load_file, save_file
from stock import PROMPTS, euler_pictures, load_generator

from common.errors import InputError
from common.io.hub import model_folder as download_folder
from common.io.provenance import fingerprint
from poca.training.evaluation import fixed_requests


def pictures(folder):
    return euler_pictures(load_generator("sd15", folder), fixed_requests(PROMPTS), 2)


def rewrite(path, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(dict(change(*entry) for entry in tensors.items()), path, {"format": "pt"})


def as_fp16_variant(folder):
    for path in list(folder.glob("*/*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))


def as_sharded_variant(folder):
    unet = UNet2DConditionModel.from_pretrained(folder / "unet", disable_mmap=True)
    shutil.rmtree(folder / "unet")
    unet.save_pretrained(folder / "unet", variant="bf16", max_shard_size="300KB")


def as_pytorch_files(folder):
    for part, name in [("unet", "diffusion_pytorch_model"), ("text_encoder", "pytorch_model")]:
        (path,) = (folder / part).glob("*.safetensors")
        torch.save(load_file(path), path.with_name(f"{name}.bin"))
        path.unlink()


def from_data_parallel(folder):
    for path in folder.glob("*/*.safetensors"):
        rewrite(path, lambda name, tensor: (f"module.{name}", tensor))


def with_parts_that_no_longer_exist(folder):
    index = json.loads((folder / "model_index.json").read_text())
    index["feature_extractor"] = ["transformers", "CLIPFeatureExtractor"]
    index["safety_checker"] = ["stable_diffusion", "StableDiffusionSafetyChecker"]
    (folder / "model_index.json").write_text(json.dumps(index))


@pytest.mark.parametrize(
    "changes",
    [
        [as_fp16_variant],
        [as_sharded_variant],
        [from_data_parallel, with_parts_that_no_longer_exist],
        [from_data_parallel, as_pytorch_files],
    ],
)
def test_a_folder_gives_the_same_pictures_in_any_published_form(changes, model_folder):
    folder = shutil.copytree(model_folder("sd15"), Path("copy"))
    for change in changes:
        change(folder)
    changed = pictures(folder)
    shutil.rmtree("cache")
    assert_identical(changed, pictures(model_folder("sd15")))


def test_a_hub_model_in_half_precision_only_is_downloaded(model_folder, monkeypatch):
    as_fp16_variant(published := shutil.copytree(model_folder("sd15"), Path("published")))

    def download(name, local_files_only, variant=None):
        skipped = None if variant == "fp16" else shutil.ignore_patterns("*.fp16.*")
        return shutil.copytree(published, "snapshot", ignore=skipped, dirs_exist_ok=True)

    monkeypatch.setattr(DiffusionPipeline, "download", download)
    assert_identical(pictures("maker/model"), pictures(model_folder("sd15")))


def test_the_cache_and_the_fingerprint_follow_the_content_of_the_files(model_folder):
    def state(folder):
        generator = load_generator("sd15", folder)
        return fingerprint(*generator.sources()), len(list(Path("cache").iterdir()))

    first, entries = state(model_folder("sd15"))
    folder = shutil.copytree(model_folder("sd15"), Path("copy"))
    (folder / "unet/diffusion_pytorch_model.fp16.safetensors").write_text("not read")
    assert state(folder) == (first, entries)
    rewrite(folder / "unet/diffusion_pytorch_model.safetensors", lambda k, v: (k, 2 * v))
    second, unchanged = state(folder)
    assert second != first and unchanged == entries
    rewrite(folder / "text_encoder/model.safetensors", lambda k, v: (k, 2 * v))
    assert state(folder)[1] == 2 * entries


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_gated_model_asks_for_its_licence_and_a_login(is_wrapped):
    def download(name, local_files_only=False):
        response = httpx.Response(401, request=httpx.Request("GET", "http://127.0.0.1"))
        gated = GatedRepoError("401 Client Error", response=response)
        if local_files_only or is_wrapped:
            raise OSError("not cached") from gated
        raise gated

    with pytest.raises(
        InputError, match=r"licence at huggingface\.co/maker/model, .*hf auth login"
    ):
        download_folder("maker/model", download)
