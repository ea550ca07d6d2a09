import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_identical, draw_text, run, start
from safetensors.torch import load_file
from timm.layers import DropPath
from torch.nn import functional as F

from common.runs.curves import read_curves
from common.runs.log import read_metrics
from idspect import Inspector, decompose
from idspect.lexicon.table import load_lexicon
from idspect.reader.attention import attend
from idspect.reader.evaluation import measure
from idspect.reader.model import Reader, ReaderConfig
from idspect.reader.nrtr import END
from idspect.reader.svtr import Block
from idspect.reader.training import ReaderTraining

SMALL = """reader.widths=[32,32,64] reader.depths=[1,1,1] reader.decoder_depth=1 batch_size=16
eval_lines=2 log_every=1 synth.fonts=fonts wandb.mode=disabled trainer.accelerator=cpu""".split()


@pytest.fixture(autouse=True)
def _bundled_font_only(_work_in_a_scratch_folder):
    Path("fonts").mkdir()


@pytest.fixture
def random_reader():
    torch.manual_seed(0)
    return Reader(ReaderConfig(widths=[32, 32, 64], max_tokens=12), list("abc")).eval()


@pytest.mark.parametrize("causal", [False, True])
def test_attention_equals_torchs(causal):
    inputs = torch.randn(3, 2, 2, 5, 32)
    stock = F.scaled_dot_product_attention(*inputs, is_causal=causal).transpose(1, 2).flatten(2)
    torch.testing.assert_close(attend(*inputs, causal), stock)


def test_a_block_drops_paths_as_timm_does():
    grid, results = torch.rand(16, 2, 3, 32), []
    for drop in (Block(32, True, 2, 0.3).drop, DropPath(0.3)):
        torch.manual_seed(0)
        results.append(drop(grid))
    torch.testing.assert_close(*results)


def test_cached_decoding_equals_the_parallel_pass(random_reader):
    memory = 3 * torch.randn(32, 4, 64)
    tokens = random_reader.decoder.greedy(memory, torch.zeros(32, 4))
    predicted = random_reader.decoder(memory, tokens).argmax(-1)
    spoken = (tokens == END).cumsum(1) - (tokens == END).int() == 0  # up to and with the END
    assert len(spoken.sum(1).unique()) > 2  # sequences left the batch at different times
    assert torch.equal(predicted[spoken], tokens[spoken])


def test_the_loss_in_parts_equals_the_loss_at_once(random_reader):
    windows = torch.randn(9, 1, 32, 32)
    targets = random_reader.encode_targets(["abcabc"[: n % 7] for n in range(9, 0, -1)])
    targets[4] = random_reader.encode_targets([None, "abcabc"])[0]  # a glyph without a label
    memory = random_reader.encoder(windows)
    logits = random_reader.decoder(memory, targets)
    torch.testing.assert_close(
        random_reader.token_loss(memory, targets, 0), F.cross_entropy(logits.mT, targets)
    )


def test_measures_by_hand():
    readings = [decompose("从人"), decompose("女女")]
    assert measure(readings, ["从 a 口", "女"], load_lexicon()) == pytest.approx(
        {"exact": 2 / 4, "similarity": (3 / 4 + 1 / 2) / 2}
    )


def test_training_learns_and_resumes_exactly(monkeypatch):
    settings = [*SMALL, "steps=30", "lr=0.01", "curriculum={pool: 0.1}"]
    run("idspect", "train", *settings, "out=unbroken")
    rows = read_metrics(Path("unbroken"))
    for name in ("loss/tokens", "loss/boxes"):
        assert rows[-1][name] < 0.7 * rows[1][name]
    assert rows[-1]["curriculum/stage"] == 3

    training_step = ReaderTraining.training_step

    def interrupted(module, step):
        if step == 13:
            signal.raise_signal(signal.SIGINT)
        return training_step(module, step)

    monkeypatch.setattr(ReaderTraining, "training_step", interrupted)
    run("idspect", "train", *settings, "out=resumed", status=130)
    run("idspect", "train", *settings, "out=resumed", "workers=1")
    assert_identical(*(load_file(f"{out}/reader.safetensors") for out in ("unbroken", "resumed")))


def test_two_ranks_learn_as_one_does_and_one_resumes_them():
    """Not bit for bit: each rank has its own lines, and its own batch statistics."""
    settings = [*SMALL, "steps=20", "lr=0.01", "curriculum={pool: 0.1}"]
    assert start("idspect", "train", *settings, "out=two", "trainer.devices=2").wait(300) == 0
    run("idspect", "train", *settings, "out=one")
    one, two = ([row["loss/tokens"] for row in read_metrics(Path(x))[-5:]] for x in ("one", "two"))
    assert np.mean(two) == pytest.approx(np.mean(one), rel=0.15)
    assert np.mean(two) < 0.7 * read_metrics(Path("two"))[1]["loss/tokens"]
    run("idspect", "train", *settings, "out=two", "steps=21")
    assert len(read_metrics(Path("two"))) == 22 and Reader.load("two").locator


def test_the_papers_preset_reads_whole_lines():
    run("idspect", "train", "paper", *SMALL, "batch_size=2", "steps=2", "workers=0", "out=run")
    reader = Reader.load("run")
    assert reader.locator is None and reader.config.max_tokens == 100
    (tokens,) = Inspector(reader="run").read([draw_text({(4, 0): "欢迎光临"}, (170, 60))])
    assert len(tokens) <= 100
    assert 0.5 <= Inspector(reader="run").score([draw_text({(4, 0): "欢迎"})], ["欢迎"])[0] < 1


def test_a_reader_goes_on_to_learn_damage():
    run("idspect", "train", *SMALL, "steps=1", "out=first")
    draw_text({(4, 0): "欢迎"}, (90, 60)).save("line.png")
    example = {"image": "line.png", "text": "欢迎", "boxes": [[5, 12, 43, 50], [45, 12, 83, 50]]}
    Path("examples.jsonl").write_text(json.dumps(example | {"sound": [1, 0]}))
    settings = [*SMALL, "start_from=first", "examples=examples.jsonl", "out=second", "steps=2"]
    settings += ["workers=0", "batch_size=40", "lr=1e-9", "reader.local_blocks=2"]
    run("idspect", "train", "damage", *settings, "reader.depths=[1,1,2]")
    first, second = Reader.load("first"), Reader.load("second")
    assert not first.critic and second.critic
    assert_identical(first.decoder.head.weight, second.decoder.head.weight[:-1])
    assert read_metrics(Path("second"))[-1]["loss/sound"] > 0

    draw_text({(4, 0): "光临"}, (90, 60)).save("line.png")
    shutil.copy("second/reader.safetensors", "first")
    said = run("idspect", "train", "damage", *settings, "reader.depths=[1,1,2]", status=2).stderr
    assert "the files of examples and start_from are not those" in said

    Path("examples.jsonl").write_text(json.dumps(example | {"sound": [1]}))
    assert "row 1: needs" in run("idspect", "train", "damage", *settings, status=2).stderr


def test_the_shipped_reader_holds_its_accuracy():
    measures = json.loads(run("idspect", "eval", "--lines", "60", "--json").stdout)
    assert measures["clean"]["exact"] > 0.93
    assert measures["unseen_characters"]["exact"] > 0.8


def test_eval_takes_a_manifest_of_crops():
    draw_text({(4, 0): "欢迎光临"}, (170, 60)).save("line.png")
    Path("lines.csv").write_text("image,text\nline.png,欢迎光顾\n", "utf-8")
    assert (
        json.loads(run("idspect", "eval", "lines.csv", "--json").stdout)["lines.csv"]["exact"]
        == 0.75
    )


def test_weighing_tokens_tells_whether_they_would_be_read():
    reader, picture = Reader.load(), draw_text({(4, 0): "欢迎光临明天"}, (250, 60))
    picture.paste("white", (52, 20, 75, 36))
    line = np.array(picture)
    boxes, read = zip(*reader.read([line])[0], strict=True)
    windows, asked = reader.windows(line, np.array(boxes)), list(map(decompose, "欢迎先临明夭"))
    _, own, are_own = reader.weigh(windows, read).T
    _, others, are_others = reader.weigh(windows, asked).T
    assert are_own.all() and (own >= others).all()
    assert are_others.tolist() == [a == b for a, b in zip(read, asked, strict=True)]
    assert are_others.tolist() == [1, 0, 0, 1, 1, 0]


def test_a_study_of_readers_gives_one_table():
    small = "steps=1,batch_size=4,eval_lines=1,synth.fonts=fonts,wandb.mode=disabled"
    printed = run("idspect", "ablate", "frequencies", "seeds=[0]", f"settings=[{small}]").stdout
    natural, uniform = read_curves([Path("runs/ablations/reader")])
    assert (natural.arm, uniform.arm) == (
        "natural",
        "uniform",
    ) and "unseen_characters_exact" in printed
    assert natural.rows[-1]["loss/tokens"] != uniform.rows[-1]["loss/tokens"]
