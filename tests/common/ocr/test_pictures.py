from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import draw_text
from PIL import Image, ImageDraw

from common.errors import InputError
from common.ocr.engine import shared_ocr
from common.ocr.pictures import pictures_in, to_array

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
RGB[0, 0] = 255
GREY, CHW = RGB[..., 0], torch.tensor(RGB).permute(2, 0, 1)
IN_COLOUR = {
    "array": RGB,
    "reversed view": RGB[..., ::-1].copy()[..., ::-1],
    "float array": RGB / 255,
    "half array": (RGB / 255).astype(np.float16),
    "int64 array": RGB.astype(int),
    "16-bit array": RGB.astype(np.uint16) * 257,
    "channels first": RGB.transpose(2, 0, 1),
    "opaque": np.dstack([RGB, np.full_like(GREY, 255)]),
    "byte tensor": CHW,
    "channels last": torch.tensor(RGB) / 255,
    "batch of one": (CHW[None] / 255).requires_grad_(),
}
IN_GREY = {
    "array": GREY,
    "tensor": CHW[:1] / 255,
    "I of 8 bits": Image.fromarray(GREY).convert("I"),
    "I of 12 bits": Image.fromarray(GREY.astype(np.int32) * 16),
    "I;16": Image.fromarray(GREY.astype(np.uint16) * 257),
    "F to 255": Image.fromarray(GREY).convert("F"),
    "F to 1": Image.fromarray((GREY / 255).astype(np.float32)),
}


@pytest.mark.parametrize("form", IN_COLOUR)
def test_every_form_gives_the_same_pixels(form):
    np.testing.assert_array_equal(to_array(IN_COLOUR[form]), RGB, strict=True)


@pytest.mark.parametrize("form", IN_GREY)
def test_every_grey_form_gives_the_same_pixels(form):
    np.testing.assert_array_equal(to_array(IN_GREY[form]), np.dstack([GREY] * 3), strict=True)


@pytest.mark.parametrize("mode", Image.MODES)
def test_no_mode_loses_the_contrast(mode):
    white = Image.new("RGB", (2, 1), "white")
    white.putpixel((0, 0), (0, 0, 0))
    direct = mode in ("LAB", "HSV", "YCbCr")
    via = "RGBA" if mode == "RGBa" else "LA" if mode == "La" else "RGB" if direct else "L"
    dark, light = to_array(white.convert(via).convert(mode))[0]
    assert dark.max() < 30 and light.min() > 225


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (CHW.float(), r"\[0, 1\], not in \[\d+, 255\]: divide by 255"),
        (RGB / 127.5 - 1, r"not in \[-.*, 1\]: use \(x \+ 1\) / 2"),
        (torch.full((3, 8, 8), torch.nan), "has NaN"),
        (np.full((8, 8), np.inf), "not in"),
        (RGB.astype(int) - 128, r"integers must be in \[0, 65535\]"),
        (torch.zeros(2, 3, 8, 8), r"not \[2, 3, 8, 8\]"),
        (np.zeros((0, 8, 3)), "8 × 0 pixels"),
        (np.broadcast_to(0.0, (10**5, 10**5, 3)), "a picture may have"),
    ],
)
def test_other_numbers_are_refused_with_their_range(picture, message):
    with pytest.raises(InputError, match=message):
        to_array(picture)


@pytest.mark.parametrize(
    ("ink", "emblem"), [("white", "black"), ("black", "white"), ("grey", "black")]
)
def test_text_beside_an_emblem_on_nothing_is_read(ink, emblem):
    picture = draw_text({(220, 70): "欢迎光临"}, ink=ink, ground=(0, 0, 0, 0), mode="RGBA")
    ImageDraw.Draw(picture).rectangle((5, 5, 195, 195), emblem)
    (boxes,) = shared_ocr().read([to_array(picture)])
    assert "欢迎光临" in [box.text for box in boxes]


def test_no_picture_in_a_folder_is_passed_over():
    readable = ["1.avif", "2.gif", "3.JFIF", "10.ppm"]
    for name in readable:
        Image.new("RGB", (16, 16), "white").save(name)
    for name in ("11.heic", "notes.txt", "._1.png"):
        Path(name).write_text("other")
    Path("folder.png").mkdir()
    *found, unread = pictures_in(Path())
    assert list(map(str, found)) == readable and all(to_array(p).min() > 250 for p in found)
    with pytest.raises(InputError, match=r"11\.heic .* convert to PNG"):
        to_array(unread)
