"""Prompts for a data set's pictures, written by a vision-language model."""

import json
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from PIL import Image

from common.console import warn
from common.errors import InputError, require
from common.io.endpoint import CallFailed, Endpoint, json_field
from common.io.jobs import Journal, require_no_failures
from common.io.provenance import fingerprint, key_of
from common.ocr.pictures import to_pil
from common.text.quotes import quoted_spans
from poca.benchmarks.anyword import SIDE
from poca.datasets.sources import Sample

SMALLEST_AREA = 32  # pixels of a line's polygon
# More failures than this share, or failures in as many rounds of spares, are the endpoint's fault.
FAILED_SHARE, ROUNDS = 0.25, 5
INSTRUCTION = """Write a short prompt from which an image generator could draw this
picture. Describe the scene, its style and where the text is. Quote each of these texts exactly,
in double quotes, and quote nothing else: {texts}
Answer in JSON: {{"prompt": "…"}}"""


def caption_samples(
    queues: Mapping[str, list[Sample]],
    counts: Mapping[str, int],
    captioner: Endpoint,
    records: Journal,
) -> dict[str, Any]:
    """The records of each source's first samples, by name. A failed one gives way to the next."""
    keys: dict[str, str] = {}
    failures: dict[str, str] = {}

    def first(source: str) -> dict[str, Sample]:
        chosen: dict[str, Sample] = {}
        for sample in queues[source]:
            if len(chosen) < counts[source]:
                name = f"{source}/{sample.name}"
                keys[name] = keys.get(name) or _file_under(records, name, sample, captioner)
                if name not in failures and records.get(keys[name], True):
                    chosen[name] = sample
        return chosen

    total = sum(counts.values())
    for rounds_left in reversed(range(ROUNDS)):
        wanted = {name: sample for source in queues for name, sample in first(source).items()}
        # Shuffled, or a resumed job would meet all lasting failures in a row, and give up.
        work = {keys[name]: wanted[name] for name in random.sample(list(wanted), len(wanted))}
        failed = records.fill(work, lambda s: _record(s, captioner), captioner.parallel, "captions")
        failures |= {name: failed[keys[name]] for name in wanted if keys[name] in failed}
        listed = [f"{name}: {cause}" for name, cause in failures.items()]
        if not failed and (wanted or not failures):
            break
        if not rounds_left or len(failures) > 1 + FAILED_SHARE * total:
            require_no_failures(listed, "captions")
    if failures:
        warn("\n".join([f"{len(failures)} items got no caption, and are left out:", *listed[:10]]))
    for name in failures if len(wanted) == total else ():
        records[keys[name]] = None  # a whole set stays as it is when the command is run again
    return {name: records[keys[name]] for name in wanted}


def _file_under(records: Journal, name: str, sample: Sample, captioner: Endpoint) -> str:
    """The key of a sample's record. One from when the name was the key is moved there."""
    picture = sample.picture.is_file() and fingerprint(sample.picture)
    key = key_of([picture, sample.lines, INSTRUCTION, captioner.model, captioner.options])
    if old := records.get(name):
        with suppress(InputError):
            if old == old | _labels(sample, to_pil(sample.picture)):
                records[key] = old
        records[name] = None
    return key


def area(polygon: Sequence | np.ndarray) -> float:
    return cv2.contourArea(np.array(polygon, np.float32))


def _labels(sample: Sample, picture: Image.Image) -> dict[str, list]:
    scale = np.divide(SIDE, picture.size) if sample.own_pixels else 1
    placed = [(text, (np.array(p) * scale).clip(0, SIDE - 1).round()) for text, p in sample.lines]
    lines = [(text, polygon) for text, polygon in placed if area(polygon) >= SMALLEST_AREA / 2]
    require(lines, f"{sample.picture}: its text lies outside it")
    polygons = [polygon.astype(int).tolist() for _, polygon in lines]
    return {"text": [text for text, _ in lines], "polygons": polygons}


def _record(sample: Sample, captioner: Endpoint) -> dict:
    picture = to_pil(sample.picture)
    labels = _labels(sample, picture)
    picture.thumbnail((2 * SIDE, 2 * SIDE), Image.Resampling.LANCZOS)
    texts = json.dumps(labels["text"], ensure_ascii=False)
    answer = captioner.ask(picture, INSTRUCTION.format(texts=texts))
    if not (prompt := json_field(answer, "prompt").strip()):
        raise CallFailed("the caption is empty")
    try:
        quoted = quoted_spans(prompt)
    except InputError:
        quoted = [text for text in labels["text"] if f'"{text}"' in prompt]
    if absent := [f"“{text}”" for text in labels["text"] if text not in quoted]:
        prompt += f" It also reads {' and '.join(absent)}."
    return {"prompt": prompt, **labels}
