from pathlib import Path

import pytest

from common.config.loading import load_config
from common.errors import InputError
from poca.config import PolicyConfig

TYPED = "# 我的设置\n\nout: 007\neval_prompts: no\nwandb:\n\tproject:\t1.50\nsteps:\xa07\n"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n"
    for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


def test_a_file_extends_a_file_named_from_its_own_folder():
    Path("sub").mkdir()
    Path("sub/a.yaml").write_text("extends: plain-grpo\nrewards: {mine: {_target_: x}}")
    Path("sub/b.yaml").write_text("extends: a.yaml\nrewards: {mine: null}\nmicro_batch: auto")
    config = load("sub/b.yaml", "micro_batch=3")
    assert (config.steps, config.micro_batch) == (120, 3) and "mine" not in config.rewards
    Path("sub/a.yaml").write_text("extends: b.yaml")
    with pytest.raises(InputError, match="extends itself"):
        load("sub/b.yaml")


def load(*arguments):
    return load_config(PolicyConfig, arguments, "poca")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_names_stay_as_they_were_typed(encoding, newline):
    Path("设置.yaml").write_text(TYPED, encoding, newline=newline)
    config = load("设置.yaml")
    assert (config.out, config.eval_prompts, config.wandb.project) == ("007", "no", "1.50")
    assert config == load("out=007", "eval_prompts=no", "wandb.project=1.50", "steps=7")


def test_a_parts_text_is_not_cut_at_a_hash():
    assert load("rewards.ocr.rubric=Is it shop #1?").rewards["ocr"]["rubric"] == "Is it shop #1?"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TYPED.encode("gb18030"), "c.yaml, row 1: not UTF-8"),
        (b"Steps: 3", "did you mean 'steps'"),
        (b"steps: 3\nsteps: 4", "duplicate key"),
        (b"steps: " + b"[" * 50_000, "c.yaml"),
        (b"steps: " + b"[" * 50_000 + b"]" * 50_000, "c.yaml"),
        (BOMB.encode(), "c.yaml"),
        (b"#" * 2**21, "c.yaml is over 1 MiB"),
        (b"out: !!python/object/apply:os.mkdir [made]", "constructor"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_by_name(content, message):
    Path("c.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load("c.yaml")
    assert not Path("made").exists()
