"""Pictures as RGB arrays [H, W, 3] of uint8, and crops of them."""

import re
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from common.errors import InputError, require
from common.io.files import replacing

ImageLike = str | Path | Image.Image | torch.Tensor | np.ndarray
SUFFIXES = (
    *".png .apng .jpg .jpeg .jpe .jfif .jif .pjpeg .mpo .webp .avif .gif .bmp .tif .tiff".split(),
    *".ppm .pgm .pbm .pnm .tga .jp2 .j2k .qoi .pcx .dds .psd".split(),
    *".heic .heif .jxl .exr .svg".split(),  # Pillow lacks these, which is said and not skipped
)
JPEG_QUALITY = 95  # as in AnyText's benchmark; Pillow's 75 blurs small strokes
OVERSHOOT = 0.3  # how far a decoder or a resize may leave [0, 1]
GROUNDS = 255, 0, 128, 192, 64  # greys to put behind a transparent picture, by preference
MAX_PIXELS = 80_000_000
COLUMN_RATIO = 1.5  # a crop this much higher than wide is a column


def to_array(image: ImageLike) -> np.ndarray:
    """From a path, a PIL image, or an RGB array or tensor: floats in [0, 1], or integers."""
    if isinstance(image, torch.Tensor | np.ndarray):
        return _from_numbers(image)
    if isinstance(image, Image.Image):
        return _flatten(image)
    require(isinstance(image, str | Path), f"a picture cannot be a {type(image).__name__}")
    try:
        with Image.open(image) as opened:
            return _flatten(opened)
    except UnidentifiedImageError:
        raise InputError(f"{image} is damaged, or of a kind to convert to PNG first") from None
    except Exception as error:  # a damaged file shows as nearly any kind of error
        raise InputError(f"{image}: {getattr(error, 'strerror', None) or error}") from None


def _from_numbers(numbers: torch.Tensor | np.ndarray) -> np.ndarray:
    """Where both ends could be the channels, they are first in a tensor and last in an array."""
    shape, is_tensor = list(numbers.shape), isinstance(numbers, torch.Tensor)
    numbers = numbers[0] if len(shape) == 4 and shape[0] == 1 else numbers
    numbers = numbers[..., None] if numbers.ndim == 2 else numbers
    ends = [0, 2] if is_tensor and len(shape) > 2 else [2, 0]
    axis = next((end for end in ends if numbers.ndim == 3 and 0 < numbers.shape[end] <= 4), None)
    require(axis is not None, f"a picture must be [C, H, W] or [H, W, C], not {shape}")
    height, width = numbers.shape[1:] if axis == 0 else numbers.shape[:2]
    _check_size(width, height)
    if isinstance(numbers, torch.Tensor):
        numbers = numbers.detach().cpu()
        numbers = (numbers.float() if numbers.is_floating_point() else numbers).numpy()
    pixels = np.ascontiguousarray(np.moveaxis(_as_bytes(numbers), axis or 0, 2))
    if pixels.shape[2] == 3:
        return pixels
    return _flatten(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def _as_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    require(values.dtype.kind in "biuf", f"a picture cannot hold {values.dtype}")
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind == "f":
        require(not np.isnan(low), "a picture of floats must be in [0, 1], and this one has NaN")
        found = f"a picture of floats must be in [0, 1], not in [{low:.3g}, {high:.3g}]"
        advice = "use (x + 1) / 2" if high <= 1 + OVERSHOOT else "divide by 255, or give uint8"
        require(low >= -OVERSHOOT and high <= 1 + OVERSHOOT, f"{found}: {advice}")
        return (values.astype(np.float32, copy=False).clip(0, 1) * 255).round().astype(np.uint8)
    found = f"a picture of integers must be in [0, 65535], not in [{low:.0f}, {high:.0f}]"
    require(low >= 0 and high < 2**16, found)
    if high == 1:  # a mask
        return values.astype(np.uint8) * 255
    # Wide types hold pictures of 8 to 16 bits, and do not say which.
    return (values.astype(np.uint16) >> max(int(high).bit_length() - 8, 0)).astype(np.uint8)


def _check_size(width: int, height: int) -> None:
    message = f"{width} × {height} pixels; a picture may have 1 to {MAX_PIXELS:,}"
    require(0 < width * height <= MAX_PIXELS, message)


def _flatten(image: Image.Image) -> np.ndarray:
    _check_size(*image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them
        values = np.asarray(image)
        is_in_levels = image.mode == "F" and values.min() >= 0 and 2 < values.max() <= 255
        image = Image.fromarray(_as_bytes(values / 255 if is_in_levels else values))
    if not image.has_transparency_data:
        return np.array(image.convert("RGB"))
    image = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    ground = Image.new("L", image.size, _ground_for(image)).convert("RGBA")
    return np.array(Image.alpha_composite(ground, image).convert("RGB"))


def _ground_for(image: Image.Image) -> int:
    """The grey on which least would vanish. Outlines count most, and text is nearly all outline."""
    grey = image.convert("L")
    opaque = np.asarray(image.getchannel("A"))
    outline = opaque - cv2.erode(opaque, np.ones((3, 3), np.uint8))
    # A pixel counts if it is half as opaque as any, and not as the faint rim of a shape.
    masks = (Image.fromarray(mask > opaque.max() // 2) for mask in (outline, opaque))
    on_outline, anywhere = (np.array(grey.histogram(mask)) for mask in masks)
    likeness = (1 - np.abs(np.arange(256) - np.array(GROUNDS)[:, None]) / 110).clip(0) ** 2
    return GROUNDS[np.argmin(likeness @ (on_outline + anywhere / 100))]


def to_pil(image: ImageLike) -> Image.Image:
    return Image.fromarray(to_array(image))


def pictures_in(folder: Path) -> list[Path]:
    """In the order of their names, where 2.png comes before 10.png."""

    def order(path: Path) -> list[int | str]:
        parts = re.split(r"(\d+)", path.name)
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    files = (path for path in folder.iterdir() if not (path.name.startswith(".") or path.is_dir()))
    pictures = sorted((path for path in files if path.suffix.lower() in SUFFIXES), key=order)
    require(pictures, f"{folder} holds no pictures")
    return pictures


def save_picture(image: Image.Image, path: Path) -> None:
    try:
        with replacing(path) as partial:
            image.save(partial, quality=JPEG_QUALITY)
    except ValueError as error:
        raise InputError(f"cannot write {path}: {error}") from None


def is_column(line: np.ndarray) -> bool:
    return line.shape[0] >= COLUMN_RATIO * line.shape[1]


def lying(picture: np.ndarray) -> np.ndarray:
    """Swap x and y, which makes a column look like a line. Its own inverse."""
    return np.ascontiguousarray(picture.swapaxes(0, 1))


def lying_boxes(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, [1, 0, 3, 2]]
