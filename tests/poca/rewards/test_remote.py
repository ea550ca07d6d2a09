import math
import threading

import pytest
import torch
from fake_endpoint import brightness, serving

from common.config.parts import build
from common.errors import InputError
from common.text.prompts import Prompt
from poca.rewards.remote import RubricReward, ServerReward

CPU = torch.device("cpu")
LEVELS = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
IMAGES = torch.tensor(LEVELS).view(-1, 1, 1, 1).expand(-1, 3, 8, 12)
OPEN = Prompt.from_row({"prompt": "a {text} door", "text": "开门", "style": "neon"})
PROMPTS = [OPEN] * 3 + [Prompt.from_row({"prompt": "“SALE”", "style": "chalk"})] * 3


def test_a_server_gets_each_picture_with_its_row_and_calls_overlap():
    together = threading.Barrier(4, timeout=20)

    def answer(request):
        together.wait()
        return brightness(request)

    with serving(answer) as (url, requests):
        part = {"_target_": "poca.rewards.remote.ServerReward", "url": url, "batch_size": 2}
        reward = build(part, "rewards.mine")
        reward.load(PROMPTS, CPU)
        assert reward(IMAGES, PROMPTS) == pytest.approx(LEVELS)
    (last,) = (request for request in requests if request["text"] == [["SALE"]])
    assert (last["prompt"], last["extra"]) == (["“SALE”"], {"metadata": [{"style": "chalk"}]})


@pytest.mark.parametrize(
    "fault",
    [500, {"error": "busy"}, {"rewards": [1]}, {"rewards": [1, None, "x"]}, {"rewards": 1}, "text"],
)
def test_a_failed_call_costs_only_its_own_prompt(fault, capsys):
    with serving(lambda r: fault if r["text"][0] == ["开门"] else brightness(r)) as (url, _):
        rewards = ServerReward(url, retries=1)(IMAGES, PROMPTS)
    assert rewards == pytest.approx([math.nan] * 3 + LEVELS[3:], nan_ok=True)
    assert "1 of 2 calls" in capsys.readouterr().err


def test_a_passing_fault_costs_nothing_and_an_endpoints_key_stays_away(monkeypatch):
    monkeypatch.setenv("POCA_API_KEY", "secret")
    with serving(brightness, [503, 429, "dropped"]) as (url, requests):
        assert ServerReward(url)(IMAGES, PROMPTS) == pytest.approx(LEVELS)
    assert len(requests) == 5 and "secret" not in str(requests)


def test_an_absent_server_is_named_before_training():
    with serving(brightness) as (url, _):
        pass
    with pytest.raises(InputError, match=f"{url} cannot be used"):
        ServerReward(url).load([], CPU)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('```json\n{"why": "clear", "score": 4}\n```', 0.75),
        ('<think>{"score": 1}?</think>{"score": "5"}', 1),
        (" 2\n", 0.25),
        ('{"score": 6}', math.nan),
        ('{"score": NaN}', math.nan),
        ("3 of the 5 letters are fine", math.nan),
    ],
)
def test_a_rubric_is_filled_in_and_its_mark_scaled(answer, expected):
    with serving(lambda _: answer) as (url, requests):
        reward = RubricReward(url, "m", rubric="Is {prompt} in {Style}, with {text}?", scale=[1, 5])
        assert reward(IMAGES[:1], [OPEN]) == pytest.approx([expected], nan_ok=True)
    picture, instruction = requests[0]["messages"][0]["content"]
    assert instruction["text"].startswith('Is a {text} door in neon, with ["开门"]?')
    assert picture["image_url"]["url"].startswith("data:image/png") and len(requests) == 1


def test_a_rubric_that_names_no_column_is_refused():
    with serving(str) as (url, _), pytest.raises(InputError, match=r"names \{stlye"):
        RubricReward(url, "m", rubric="{stlye}").load(PROMPTS, CPU)
