import json
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import run
from PIL import Image

from common.ocr.engine import shared_ocr
from common.text.characters import ned
from common.text.fonts import default_face
from idspect.lexicon.table import ideographs, load_lexicon
from idspect.synth.faces import draw_glyph
from idspect.synth.frequencies import natural
from idspect.synth.lines import IDSynth, SynthConfig, draw_line


@pytest.fixture
def make_synth(tmp_path):
    """With the bundled face alone, whatever else is installed."""
    return lambda seed=0, **settings: IDSynth(
        SynthConfig(fonts=str(tmp_path), **settings), load_lexicon(), seed
    )


def test_a_line_depends_on_seed_and_number_alone(make_synth):
    first, again, other = (make_synth(seed).line(7) for seed in (0, 0, 1))
    assert np.array_equal(first.picture, again.picture)
    assert first.text == again.text != other.text


def test_lines_are_varied_and_say_what_their_labels_say(make_synth):
    synth = make_synth(alphabet="common")
    lines = [synth.line(number) for number in range(60)]
    assert any(line.vertical for line in lines)
    assert any(ideographs(line.text) != line.text for line in lines)
    readings = shared_ocr().recognize([line.picture for line in lines])
    scores = [ned(text, line.text) for (text, _), line in zip(readings, lines, strict=True)]
    assert np.mean(scores) > 0.8


def test_characters_are_uniform_and_never_held_out_ones(make_synth):
    synth = make_synth(alphabet="gb2312", max_tokens=100, clean_share=1)
    texts = [ideographs(synth.line(number).text) for number in range(400)]
    assert max(len(synth.lexicon.decompose(text)) for text in texts) <= 100
    counts = Counter("".join(texts))
    assert max(counts.values()) <= 6
    assert len(synth.held_out) > 250 and set(synth.held_out).isdisjoint(synth.alphabet)


def test_boxes_hold_their_glyphs():
    line = draw_line("国一a国", default_face(), np.random.default_rng(0), clean=True)
    outside = line.picture.copy()
    for x0, y0, x1, y1 in line.boxes.round().astype(int):
        assert line.picture[y0:y1, x0:x1].min() < 50
        outside[y0 - 1 : y1 + 1, x0 - 1 : x1 + 1] = 255
    assert outside.min() > 200


def test_a_missing_glyph_is_never_drawn():
    assert draw_glyph(default_face(), "\U0002a700", True) is None
    assert draw_line("好\U0002a700", default_face(), np.random.default_rng(0), True).text == "好"


def test_synth_writes_shards_and_resumes():
    Path("fonts").mkdir()
    settings = ["out=data", "lines=10", "lines_per_shard=4", "workers=1", "synth.fonts=fonts"]
    run("idspect", "synth", *settings)
    first, second, last = sorted(Path("data").glob("*.tar"))
    written, content = first.stat().st_mtime_ns, second.read_bytes()
    second.unlink()
    run("idspect", "synth", *settings)
    assert (first.stat().st_mtime_ns, second.read_bytes()) == (written, content)
    with tarfile.open(last) as shard:
        assert len(shard.getnames()) == 4
        label = json.load(shard.extractfile("000000009.json"))
        assert Image.open(shard.extractfile("000000009.jpg")).format == "JPEG"
    assert label["ids"] == load_lexicon().decompose(label["text"])
    assert "other seed" in run("idspect", "synth", *settings, "seed=1", status=2).stderr


def test_shards_are_not_mixed_with_those_of_a_replaced_lexicon():
    Path("fonts").mkdir()
    settings = "out=data", "lines=1", "workers=1", "synth.fonts=fonts", "lexicon=IDS.TXT"
    Path("IDS.TXT").write_text("U+660E\t明\t^⿰日月$(G)\n", "utf-8")
    run("idspect", "synth", *settings)
    Path("IDS.TXT").write_text("U+660E\t明\t^⿱日月$(G)\n", "utf-8")
    assert "the files of lexicon are not" in run("idspect", "synth", *settings, status=2).stderr


def test_natural_frequencies_follow_running_text():
    alphabet = ["的", "是", "鹰", "𠀀"]
    drawn, _ = natural(alphabet).draw(20_000, np.random.default_rng(0))
    commonest, common, rare, unknown = np.bincount(drawn, minlength=4)
    # In published counts of modern Chinese, 的 is about 4% of all characters and 是 about 1.3%.
    assert 2 < commonest / common < 5 and 0 < rare < common / 50 and unknown == 0
