"""With the models cached, nothing touches the network."""

import socket
from pathlib import Path

import pytest
import random_models
import torch
from helpers import TINY, run, write_prompts

from poca.rewards.clip import ClipScore

COMMIT = "0" * 40


@pytest.fixture
def go_offline(monkeypatch):
    """A library may swallow the refusal, so attempts are also counted."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("the network is off")

    def connect(connection, address, real=socket.socket.connect):
        # W&B talks to its own helper process over a Unix socket.
        return (real if connection.family == socket.AF_UNIX else refuse)(connection, address)

    def switch():
        monkeypatch.setattr(socket, "getaddrinfo", refuse)
        monkeypatch.setattr(socket.socket, "connect", connect)

    yield switch
    assert not attempts


def test_the_quick_start(go_offline):
    ClipScore().load([], torch.device("cpu"))
    go_offline()
    run("poca", "train", "out=run", "steps=1", "group_size=2", "evaluation.count=2")
    run("poca", "sample", "run", "a sign that says “出口”")
    assert "reward" in run("idspect", "inspect", "picture.png", "--text", "出口").stdout


def test_a_generator_from_the_hubs_cache(go_offline, monkeypatch):
    repository = Path("hub/models--someone--small").resolve()
    random_models.save("sd15", repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    write_prompts()
    go_offline()
    settings = [*TINY, *random_models.settings("sd15", "someone/small"), "steps=1", "out=run"]
    run("poca", "train", *settings)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = run("poca", "train", *settings, "out=b", "generator.path=someone/other", status=2)
    assert "run `hf download someone/other`" in result.stderr
