"""Someone else's run folder runs none of their code."""

from pathlib import Path

import pytest
from helpers import TINY, run, write_prompts

SIGNS = "poca.generators.signs.generator.SignGenerator"
CODE = f"open('ran', 'w')\nfrom {SIGNS.rpartition('.')[0]} import *\nclass Mine(SignGenerator): ..."


@pytest.fixture(autouse=True)
def _their_run(_work_in_a_scratch_folder, monkeypatch):
    write_prompts()
    run("poca", "train", *TINY, "steps=1", "curriculum=null", "out=theirs")
    monkeypatch.syspath_prepend(Path.cwd())  # as an editable install puts the checkout there


def rename(old, new):
    config = Path("theirs/config.yaml")
    config.write_text(config.read_text().replace(old, new))


@pytest.mark.parametrize("target", ["theirs.evil.Mine", "evil.Mine"])
@pytest.mark.parametrize(
    "command", ["sample theirs “a”", "export theirs", "train theirs/config.yaml steps=2"]
)
def test_code_in_the_folder_is_not_imported(command, target, monkeypatch):
    Path("theirs/evil.py").write_text(CODE)
    monkeypatch.syspath_prepend(Path("theirs").resolve())
    rename(SIGNS, target)
    assert "POCA_TRUSTED_PACKAGES" in run("poca", *command.split(), status=2).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize("target", ["subprocess.Popen", "torch.hub.load", "poca.parts.torch.load"])
def test_a_library_is_not_called(target):
    rename("helpers.contrast", target)
    assert f"names {target}" in run("poca", "train", "theirs/config.yaml", status=2).stderr


def test_nothing_goes_to_their_server():
    rename("helpers.contrast", "poca.rewards.remote.ServerReward\n    url: http://x.invalid")
    assert "would send pictures" in run("poca", "train", "theirs/config.yaml", status=2).stderr


def test_your_own_code_and_a_trusted_package_are(monkeypatch):
    Path("my_signs.py").write_text(CODE)
    rename(SIGNS, "my_signs.Mine")
    run("poca", "sample", "theirs", "“a”")
    Path("theirs/kind.py").write_text(CODE)
    rename("my_signs", "theirs.kind")
    monkeypatch.setenv("POCA_TRUSTED_PACKAGES", "other,theirs")
    run("poca", "sample", "theirs", "“a”", "-o", "trusted.png")
    assert Path("trusted.png").read_bytes() == Path("picture.png").read_bytes()
