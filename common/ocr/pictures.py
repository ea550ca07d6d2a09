"""Pictures as RGB arrays [H, W, 3] of uint8, and crops of them."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps

from common.errors import InputError, require
from common.io.files import replacing

ImageLike = str | Path | Image.Image | torch.Tensor
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 80_000_000
COLUMN_RATIO = 1.5  # a crop this much higher than wide is a column


def to_array(image: ImageLike) -> np.ndarray:
    """From a path, a PIL image, or a [C, H, W] float tensor in [0, 1]."""
    if isinstance(image, torch.Tensor):
        require(
            image.ndim == 3 and len(image) in (1, 3) and image.is_floating_point(),
            f"a picture must be a float tensor [C, H, W], not {image.dtype} {list(image.shape)}",
        )
        _check_size(image.shape[2], image.shape[1])
        pixels = image.detach().float().nan_to_num().clamp(0, 1).mul(255).round().byte()
        return pixels.expand(3, -1, -1).permute(1, 2, 0).contiguous().cpu().numpy()
    if isinstance(image, Image.Image):
        return _flatten(image)
    require(isinstance(image, str | Path), f"a picture cannot be a {type(image).__name__}")
    try:
        with Image.open(image) as opened:
            return _flatten(opened)
    except Exception as error:  # a damaged file shows as nearly any kind of error
        raise InputError(f"{image}: {getattr(error, 'strerror', None) or error}") from None


def _check_size(width: int, height: int) -> None:
    message = f"{width} × {height} pixels; a picture may have 1 to {MAX_PIXELS:,}"
    require(0 < width * height <= MAX_PIXELS, message)


def _flatten(image: Image.Image) -> np.ndarray:
    _check_size(*image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return np.array(image.convert("RGB"))
    image = image.convert("RGBA")
    grey, alpha = np.asarray(image.convert("LA")).reshape(-1, 2).T
    ink = np.multiply(grey, alpha, dtype=np.uint16).sum()
    is_light = ink > 127 * alpha.sum()  # white ink would vanish on white
    ground = Image.new("RGBA", image.size, "black" if is_light else "white")
    return np.array(Image.alpha_composite(ground, image).convert("RGB"))


def to_pil(image: ImageLike) -> Image.Image:
    return Image.fromarray(to_array(image))


def pictures_in(folder: Path) -> list[Path]:
    """In the order of their names, where 2.png comes before 10.png."""

    def order(path: Path) -> list[int | str]:
        parts = re.split(r"(\d+)", path.name)
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    pictures = sorted((path for path in files if path.suffix.lower() in SUFFIXES), key=order)
    require(pictures, f"{folder} holds no pictures")
    return pictures


def save_picture(image: Image.Image, path: Path) -> None:
    try:
        with replacing(path) as partial:
            image.save(partial)
    except ValueError as error:
        raise InputError(f"cannot write {path}: {error}") from None


def upright_quad(polygon: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """The smallest rectangle around `polygon`: corners [4, 2], clockwise from the top left."""
    corners = cv2.boxPoints(cv2.minAreaRect(np.asarray(polygon, np.float32)))
    rightwards = np.roll(corners, -1, axis=0) - corners  # boxPoints runs clockwise
    first = np.argmax(rightwards[:, 0] / (np.linalg.norm(rightwards, axis=1) + 1e-6))
    return np.roll(corners, -first, axis=0)


def crop_transform(quad: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """The homography from the crop of `quad` to the picture, and the crop's width and height."""
    width, height = (max(round(float(np.linalg.norm(quad[i] - quad[0]))), 1) for i in (1, 3))
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    return cv2.getPerspectiveTransform(corners, quad.astype(np.float32)), (width, height)


def crop(picture: np.ndarray, quad: np.ndarray) -> np.ndarray:
    to_picture, size = crop_transform(quad)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(picture, to_picture, size, None, flags, cv2.BORDER_REPLICATE)


def is_column(line: np.ndarray) -> bool:
    return line.shape[0] >= COLUMN_RATIO * line.shape[1]


def lying(picture: np.ndarray) -> np.ndarray:
    """Swap x and y, which makes a column look like a line. Its own inverse."""
    return np.ascontiguousarray(picture.swapaxes(0, 1))


def lying_boxes(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, [1, 0, 3, 2]]
