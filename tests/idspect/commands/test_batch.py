import csv
import io
import json
import struct
import zlib
from pathlib import Path

import pytest
from helpers import draw_text, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from common.errors import InputError
from common.ocr.pictures import to_array
from idspect.commands import score as batch

WELCOME = draw_text({(40, 60): "欢迎光临"})


def encoded(picture, kind):
    buffer = io.BytesIO()
    picture.save(buffer, kind)
    return buffer.getvalue()


def claiming_to_be(side):
    """A small PNG whose header promises a huge picture."""
    png = encoded(Image.new("1", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.jsonl", '{"image": "图/1.png", "text": "007"}\n\n{"Image": "图/2.png", "text": "no"}'),
        ("m.csv", "\ufeff清单\r\nIMAGE;Target\r\n图\\1.png;007\r\n;\r\n图\\2.png;no\r\n"),
        ("m.tsv", "image\tprompt\n图/1.png\tagent “007”\n图/2.png\tit says “no”\n"),
    ],
)
def test_every_form_of_a_manifest_is_read_alike(name, content):
    Path(name).write_bytes(content.encode())
    wanted = [batch.Item(Path("图/1.png"), ("007",)), batch.Item(Path("图/2.png"), ("no",))]
    assert batch.read_manifest(Path(name)) == wanted


def test_bad_pictures_are_reported_and_formulas_stay_text():
    WELCOME.save("good.png")
    Path("cut.png").write_bytes(encoded(WELCOME, "PNG")[:500])
    Path("huge.png").write_bytes(claiming_to_be(9000))
    Path("vast.png").write_bytes(claiming_to_be(10**6))
    rows = [("cut.png", "=1+1"), ("huge.png", "好"), ("good.png", "欢迎光临"), ("vast.png", "好")]
    rows.append(("@gone.png", "-5"))
    Path("m.json").write_text(json.dumps([{"image": image, "text": text} for image, text in rows]))
    assert "4 pictures" in run("idspect", "score", "m.json", "-o", "s.csv", status=2).stderr
    assert Path("s.csv").read_bytes().startswith("\ufeffimage,text,reward,error".encode())
    _, cut, huge, good, vast, gone = csv.reader(Path("s.csv").read_text("utf-8").splitlines())
    assert cut[1:3] == ["'=1+1", ""] and gone[:2] == ["'@gone.png", "'-5"] and gone[3][0] == "'"
    assert "9000 × 9000 pixels" in huge[3] and "pixels" in vast[3] and float(good[2]) > 0.99


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "WEBP", "BMP", "TIFF"]), st.integers(0, 200), st.binary())
def test_a_damaged_file_is_a_picture_or_a_named_error(tmp_path_factory, kind, place, noise):
    content, path = encoded(WELCOME.resize((40, 20)), kind), tmp_path_factory.getbasetemp() / "p"
    path.write_bytes(content[:place] + noise + content[place + len(noise) :])
    try:
        assert to_array(path).shape[2] == 3
    except InputError as error:
        assert str(path) in str(error)


def test_large_pictures_come_in_smaller_batches(monkeypatch):
    monkeypatch.setattr(batch, "PIXELS_PER_BATCH", 2 * 400 * 200)
    WELCOME.save("p.png")
    assert list(map(len, batch._opened([batch.Item(Path("p.png"), ("好",))] * 5))) == [2, 2, 1]
