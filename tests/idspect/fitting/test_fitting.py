import json
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_text, run
from PIL import ImageDraw

from common.text.characters import gb2312
from common.text.fonts import default_face
from idspect import Inspector
from idspect.fitting import adapt
from idspect.fitting.fusion import regression
from idspect.synth import specimens
from idspect.synth.faces import draw_glyph
from idspect.synth.lookalikes import find_lookalikes, graft
from idspect.synth.repainter import differs


def test_the_fusion_recovers_known_odds_and_turns_no_clue_around():
    noise = np.random.default_rng(0).normal(size=(4, 40000))
    sign = np.sign(noise[0])
    # A clue that is normal around ±m adds 2m times itself to the log-odds.
    clues = np.column_stack([sign**2, *(np.outer([1, 0.5, -1], sign) + noise[1:])])
    factors = regression(clues, sign > 0, np.where(sign > 0, 0.9, 0.1) / 20000)
    assert factors == pytest.approx([np.log(9), 2, 1, 0], abs=0.08)


def test_lookalikes_and_grafts():
    assert find_lookalikes(gb2312(1)[2400:3000] + "夭")["天"][0] == "夭"
    ours, donor = (draw_glyph(default_face(), character, True) for character in "清猜")
    assert not differs(np.roll(ours.ink, 1, 0), ours.ink) and differs(donor.ink, ours.ink)
    grafts = list(filter(None, (graft(ours, donor, np.random.default_rng(n)) for n in range(20))))
    assert grafts and all((x.ink <= np.maximum(ours.ink, donor.ink)).all() for x in grafts)


def test_a_verifier_is_made_from_nothing_and_judges(monkeypatch):
    monkeypatch.setattr(specimens, "gb2312", lambda level=None: gb2312(1)[:300])
    monkeypatch.setattr(specimens, "_rare_characters", lambda: "國園")
    monkeypatch.setattr(
        "idspect.fitting.examples.StrokeData", lambda _, x: specimens.StrokeData(None, x)
    )
    run("idspect", "train-repainter", "steps=2", "batch_size=4", "wandb.mode=disabled")
    sizes = "examples.training=12 examples.calibration=8 examples.test=4 examples.vae_share=0"
    run(
        "idspect",
        "train-verifier",
        *sizes.split(),
        "steps=4",
        "batch_size=8",
        "wandb.mode=disabled",
    )
    assert {"ocr", "head", "fused"} < json.loads(Path("runs/verifier/test.json").read_text()).keys()
    pictures = [draw_text({(40, 60): text}) for text in ("欢迎光临", "欢迎再来")]
    right, wrong = Inspector(verifier="runs/verifier").score(pictures, ["欢迎光临"] * 2)
    assert right > wrong + 0.2


def test_adapting_teaches_a_fault_that_only_verdicts_name(monkeypatch):
    """Here an underline is a fault, which the shipped weights mostly let pass."""
    monkeypatch.setattr(adapt, "STEPS", 60)

    def crop(number, underlined):
        text = gb2312(1)[37 * number : 37 * number + 2]
        picture = draw_text({(10, 0): text}, (100, 60))
        if underlined:
            ImageDraw.Draw(picture).line((10, 54, 90, 54), "black", 2)
        return picture, text

    rows = ["image,text,verdict"]
    for number in range(40):
        picture, text = crop(number, number % 2)
        picture.save(f"{number}.png")
        rows.append(f"{number}.png,{text},{('Sound', 'faulty')[number % 2]}")
    Path("crops.csv").write_text("\n".join(rows), "utf-8")
    run("idspect", "adapt", "crops.csv", "-o", "mine.safetensors")
    pictures, texts = zip(*(crop(number, number % 2) for number in range(50, 66)), strict=True)

    def right(inspector):
        reports = inspector.inspect_all(pictures, texts)
        return np.mean([report.passed != number % 2 for number, report in enumerate(reports)])

    assert right(Inspector()) < 0.7 < right(Inspector(verifier="mine.safetensors"))
    assert (
        "exists" in run("idspect", "adapt", "crops.csv", "-o", "mine.safetensors", status=2).stderr
    )
