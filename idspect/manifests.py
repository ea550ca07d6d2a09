"""Pictures and their targets, from a folder or a manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.errors import InputError, require
from common.io.files import read_text
from common.io.tables import Row, load_records
from common.ocr.pictures import pictures_in
from common.text.prompts import load_prompts
from common.text.targets import as_regions, target_of

TARGET_COLUMNS = {"text", "target", "prompt"}


@dataclass(frozen=True)
class Item:
    image: Path
    text: tuple[str, ...]  # empty if there is no target


def image_of(row: Row, manifest: Path) -> Path:
    return manifest.parent / row["image"].strip().replace("\\", "/")


def read_manifest(path: Path, needs_targets: bool = True) -> list[Item]:
    """Rows of `image`, relative to the manifest, and `text`, `target` or a `prompt` with quotes."""

    def convert(row: Row) -> Item:
        # A blank cell is more likely a slip than a wish to skip the check.
        is_required = needs_targets or (bool(row.keys() & TARGET_COLUMNS) and row.get("text") != [])
        return Item(image_of(row, path), target_of(row, is_required))

    return load_records(path, "image", convert)


def read_folder(folder: Path, text: Sequence[str], prompts: Path | None) -> list[Item]:
    images = pictures_in(folder)
    require(not (text and prompts), "give --text or --prompts, not both")
    if not (text or prompts or any(image.with_suffix(".txt").is_file() for image in images)):
        return [Item(image, ()) for image in images]
    if not prompts:
        return [Item(image, _target(image, text)) for image in images]
    targets = [prompt.text for prompt in load_prompts(prompts)]
    require(
        len(targets) == len(images),
        f"{prompts} has {len(targets)} prompts, but {folder} has {len(images)} pictures",
    )
    return list(map(Item, images, targets))


def _target(image: Path, text: Sequence[str]) -> tuple[str, ...]:
    beside = image.with_suffix(".txt")
    require(
        text or beside.is_file(), f"{image} has no target: add {beside.name}, --text or --prompts"
    )
    given = list(text) or read_text(beside)
    try:
        regions = as_regions(given)
    except InputError as error:
        raise InputError(f"the target of {image}: {error}") from None
    require(regions, f"the target of {image} is empty")
    return regions
