from pathlib import Path

import pytest
from fake_endpoint import serving
from PIL import Image

from common.errors import InputError
from common.io.endpoint import CallFailed, Endpoint, json_field
from common.io.jobs import GIVE_UP_AFTER, Journal

PICTURE = Image.new("RGB", (8, 8))


@pytest.mark.parametrize("fault", [429, 503, "slow", "dropped"])
def test_a_passing_fault_is_retried_and_a_lasting_one_reported(fault):
    with serving(lambda _: "hello", [fault] * 2) as (url, requests):
        with pytest.raises(CallFailed):
            Endpoint(url, "m", timeout=1, retries=0).ask(PICTURE, "read")
        assert Endpoint(url, "m", timeout=1, retries=1).ask(PICTURE, "read") == "hello"
    assert len(requests) == 3


def test_a_cut_off_answer_is_a_failure():
    with serving(lambda _: "hel", ["long"]) as (url, _), pytest.raises(CallFailed, match="cut off"):
        Endpoint(url, "m").ask(PICTURE, "read")


def test_only_the_named_key_is_sent_and_no_message_holds_it(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "not-for-this-host")
    monkeypatch.setenv("MINE", "secret")
    with serving(lambda _: "", [401]) as (url, requests):
        with pytest.raises(CallFailed, match="refused Bearer …"):
            Endpoint(url, "m", key_from="MINE").ask(PICTURE, "read")
        Endpoint(url, "m").ask(PICTURE, "read")
    assert requests[0]["headers"]["authorization"] == "Bearer secret"
    assert "not-for-this-host" not in str(requests)
    with pytest.raises(InputError, match="no key"):
        Endpoint(f"{url}?key=secret", "m")


@pytest.mark.parametrize(
    "answer", ['{"a": "x y"}', 'Sure:\n```json\n{"a": ["x", "y"]}\n```\nDone.', '{"a": "x\ny"}']
)
def test_json_is_found_in_an_answer(answer):
    assert json_field(answer, "a").split() == ["x", "y"]


@pytest.mark.parametrize("answer", ["", '{"a": "x', '{"b": "x"}', '{"a": null}'])
def test_an_answer_without_it_is_a_failure(answer):
    with pytest.raises(CallFailed):
        json_field(answer, "a")


def test_a_journal_survives_a_cut_at_any_byte():
    path = Path("journal")
    journal = Journal(path)
    journal["好"], journal["b"] = [1], "二"
    content = path.read_bytes()
    for end in range(len(content) + 1):
        path.write_bytes(content[:end])
        Journal(path)["c"] = 3
        assert list(Journal(path)) == [*["好", "b"][: content[:end].count(b"\n")], "c"]


def test_a_dead_endpoint_is_given_up():
    def fail(item):
        raise CallFailed("down")

    failures = Journal(Path("journal")).fill(dict.fromkeys(map(str, range(99))), fail, 1, "")
    assert len(failures) == 99 and list(failures.values()).count("down") == GIVE_UP_AFTER
