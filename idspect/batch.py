"""`idspect score`: many pictures, from a folder or a manifest."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from PIL import Image
from rich.progress import track

from common.console import console
from common.errors import InputError, require
from common.files import read_text, write_text
from common.images import to_pil
from common.prompts import as_regions, load_prompts, target_of
from common.ranks import batched
from common.tables import Row, load_records
from idspect.inspector import PICTURES_PER_BATCH, Inspector

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class Item:
    image: Path
    text: tuple[str, ...]


def read_manifest(path: Path) -> list[Item]:
    """Rows of `image`, relative to the manifest, and `text`, `target` or a `prompt` with quotes."""

    def convert(row: Row) -> Item:
        return Item(path.parent / row["image"].strip(), target_of(row))

    return load_records(path, "image", convert)


def read_folder(folder: Path, text: Sequence[str], prompts: Path | None) -> list[Item]:
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    images = sorted((path for path in files if path.suffix.lower() in SUFFIXES), key=_natural_order)
    require(images, f"{folder} holds no pictures")
    require(not (text and prompts), "give --text or --prompts, not both")
    if not prompts:
        return [Item(image, _target(image, text)) for image in images]
    targets = [prompt.text for prompt in load_prompts(prompts)]
    require(
        len(targets) == len(images),
        f"{prompts} has {len(targets)} prompts, but {folder} has {len(images)} pictures",
    )
    return list(map(Item, images, targets))


def _natural_order(path: Path) -> list[int | str]:
    """2.png comes before 10.png."""
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _target(image: Path, text: Sequence[str]) -> tuple[str, ...]:
    beside = image.with_suffix(".txt")
    require(
        text or beside.is_file(), f"{image} has no target: add {beside.name}, --text or --prompts"
    )
    regions = as_regions(list(text) or read_text(beside))
    require(regions, f"the target of {image} is empty")
    return regions


def score_items(inspector: Inspector, items: Sequence[Item]) -> Iterator[dict]:
    """A result per item. A picture that cannot be read gets an `error`, and no reward."""
    batches = batched(items, PICTURES_PER_BATCH)
    for batch in track(batches, f"scoring {len(items)} pictures", console=console):
        results: list[dict] = [{"image": str(item.image), "text": item.text} for item in batch]
        pictures: dict[int, Image.Image] = {}
        for index, item in enumerate(batch):
            try:
                pictures[index] = to_pil(item.image)
            except InputError as error:
                results[index] |= {"reward": None, "error": str(error)}
        rewards = inspector.score(list(pictures.values()), [batch[i].text for i in pictures])
        for index, reward in zip(pictures, rewards, strict=True):
            results[index]["reward"] = reward
        yield from results


def score(
    inspector: Inspector,
    source: Path,
    text: Sequence[str],
    prompts: Path | None,
    output: Path | None,
) -> None:
    if source.is_dir():
        items = read_folder(source, text, prompts)
    else:
        require(source.suffix.lower() not in SUFFIXES, "for one picture, use `idspect inspect`")
        items = read_manifest(source)
        require(
            not text and not prompts, "a manifest has its own targets: drop --text and --prompts"
        )
    if output:
        require(
            output.suffix.lower() == ".jsonl", f"{output}: results are JSON Lines; end it in .jsonl"
        )
        inputs = {path.resolve() for path in (source, prompts) if path}
        require(output.resolve() not in inputs, f"{output} is an input, and would be overwritten")

    results = list(score_items(inspector, items))
    lines = "".join(json.dumps(result, ensure_ascii=False) + "\n" for result in results)
    if output:
        write_text(output, lines)
    else:
        print(lines, end="")
    rewards = [result["reward"] for result in results if "error" not in result]
    if rewards:
        console.print(f"mean reward {fmean(rewards):.3f} over {len(rewards)} pictures")
    errors = [result["error"] for result in results if "error" in result]
    require(not errors, "\n".join([f"{len(errors)} pictures could not be read:", *errors]))
