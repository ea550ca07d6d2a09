"""What a release stored must open whole. The files in stored/ were written by those releases."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import adapter, assert_identical, draw_text, run, untimed_metrics
from PIL import Image
from safetensors.torch import load_file

from idspect import Inspector


@pytest.fixture(autouse=True)
def _stored(_work_in_a_scratch_folder, request):
    release = getattr(request, "param", "0.1.0")
    shutil.copytree(Path(__file__).parent / "stored" / release, ".", dirs_exist_ok=True)


def assert_the_same_picture_is_drawn():
    run("poca", "sample", "run", 'a red sign: "Gate"')
    now, then = (np.array(Image.open(name), int) for name in ("picture.png", "expected.png"))
    assert np.abs(now - then).max() <= 1


@pytest.mark.parametrize("_stored", ["0.2.0"], indirect=True)
def test_a_run_goes_on_as_its_release_would_have():
    """It has max_prompts, weights in a list, and a column `width` that was not read then."""
    assert_the_same_picture_is_drawn()
    run("poca", "export", "run")
    run("poca", "train", "run/config.yaml", "steps=4")
    wanted = load_file("after_four_steps.safetensors")
    torch.testing.assert_close(adapter("run"), wanted, atol=2e-5, rtol=0)


def test_a_run_draws_the_same_picture_exports_and_resumes():
    assert_the_same_picture_is_drawn()
    run("poca", "export", "run")
    assert_identical(adapter("run/export", "diffusers"), adapter("run"))
    rows, weights = untimed_metrics("run"), adapter("run")
    run("poca", "train", "run/config.yaml", "steps=4")
    assert untimed_metrics("run")[:-1] == rows
    assert all(0 < (new - weights[name]).abs().max() < 0.01 for name, new in adapter("run").items())
    changed = run("poca", "train", "run/config.yaml", "curriculum.adaptive=true", status=2)
    assert "curriculum.adaptive was False" in changed.stderr


def test_a_reader_without_a_critic_scores():
    picture = draw_text({(40, 60): "欢迎光临"})
    assert Inspector(reader="reader").inspect(picture, "欢迎光临").passed
    report = Inspector(reader="reader", matching="crop").inspect(picture, "欢迎光临")
    assert report.semantic == 1 and 0.5 <= report.reward < 0.8  # it had two steps of training


def test_a_data_set_goes_on_with_the_same_lines():
    Path("fonts").mkdir()
    shard = Path("lines/idsynth-000001.tar")
    label = shard.read_bytes().partition(b'{"text"')[2].rstrip(b"\0")
    shard.unlink()
    run(
        "idspect",
        "synth",
        *"out=lines lines=2 lines_per_shard=1 workers=1 synth.fonts=fonts".split(),
    )
    assert label and label in shard.read_bytes()
