import base64
import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from fake_endpoint import brightness, serving
from PIL import Image

from idspect.plugins import flow_grpo_client
from idspect.plugins.flow_grpo_client import idspect_score

PIXELS = np.random.default_rng(0).integers(0, 256, (17, 5, 7, 3), np.uint8)
PROMPTS = ['a sign "OPEN"'] * 17


@pytest.mark.parametrize(
    "images",
    [torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255, PIXELS, list(map(Image.fromarray, PIXELS))],
    ids=["tensor", "array", "PIL"],
)
def test_the_server_gets_the_very_pixels_and_targets(images):
    metadata = [{"text": ["a", "b"]}, {"target": "c"}, *[{}] * 15]
    with serving(brightness) as (url, requests):
        rewards, extra = idspect_score("cuda", url)(images, PROMPTS, metadata)
    sent = [Image.open(io.BytesIO(base64.b64decode(x))) for r in requests for x in r["image"]]
    np.testing.assert_array_equal(sent, PIXELS)
    assert (rewards, extra) == (pytest.approx(PIXELS.mean((1, 2, 3)) / 255), {})
    assert len(requests) == 2 and requests[0]["text"][:3] == [["a", "b"], "c", None]


def test_a_passing_fault_is_retried_and_a_refusal_is_raised(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    with serving(brightness, [503, "dropped", None, 400]) as (url, requests):
        score = idspect_score(url=url)
        assert len(score(PIXELS[:1], PROMPTS[:1], {}, ["T"])[0]) == 1
        with pytest.raises(RuntimeError, match=r"status 400.*refused"):
            score(PIXELS[:1], PROMPTS[:1], {})
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            score(torch.full((1, 3, 8, 8), 255.0), PROMPTS[:1], {})
    assert len(requests) == 4 and requests[2]["text"] == ["T"]


def test_a_copy_runs_without_any_package():
    shutil.copy(flow_grpo_client.__file__, "client.py")
    script = """
from client import idspect_score
class White:
    dtype, shape, tobytes = "uint8", (2, 2, 3), lambda _: bytes([255] * 12)
print(idspect_score("cuda")([White()], ["a"], [{}]))
"""
    with serving(brightness) as (url, _):
        command = [sys.executable, "-S", "-c", script]
        printed = subprocess.check_output(command, env={"IDSPECT_URL": url}, text=True)
    assert printed == "([1.0], {})\n"
