"""`idspect synth`: IDSynth on disk, as WebDataset shards. The defaults make IDSynth-1M."""

import io
import json
import os
import tarfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread

import cv2
from PIL import Image
from rich.progress import track

from common.config.loading import load_config
from common.console import console
from common.errors import require_positive
from common.io.files import replacing
from common.io.jobs import claim_job
from common.io.provenance import named
from idspect.lexicon.table import load_lexicon
from idspect.synth.lines import IDSynth, SynthConfig

DESCRIPTION = "dataset.json"


@dataclass
class ShardsConfig:
    out: str = "runs/idsynth-1m"
    seed: int = 0
    lines: int = 1_000_000
    lines_per_shard: int = 5000
    workers: int = 2
    lexicon: str | None = None
    synth: SynthConfig = field(default_factory=lambda: SynthConfig(max_tokens=100))

    def __post_init__(self) -> None:
        require_positive(self, "lines", "lines_per_shard", "workers")


def shard_path(config: ShardsConfig, first_line: int) -> Path:
    return Path(config.out) / f"idsynth-{first_line // config.lines_per_shard:06}.tar"


def write_shard(config: ShardsConfig, synth: IDSynth, first_line: int) -> None:
    cv2.setNumThreads(1)  # the other cores write other shards
    with replacing(shard_path(config, first_line)) as path, tarfile.open(path, "w") as shard:
        for number in range(first_line, min(first_line + config.lines_per_shard, config.lines)):
            line, jpeg = synth.line(number), io.BytesIO()
            Image.fromarray(line.picture).save(jpeg, "JPEG", quality=95)
            label = {
                "text": line.text,
                "ids": synth.lexicon.decompose(line.text),
                "boxes": line.boxes.astype(float).round(1).tolist(),
                "vertical": line.vertical,
                "font": line.family,
            }
            if config.synth.damage_share:
                label["faults"] = [fault and asdict(fault) for fault in line.faults]
            files = {"jpg": jpeg.getvalue(), "json": json.dumps(label, ensure_ascii=False).encode()}
            for suffix, content in files.items():
                entry = tarfile.TarInfo(f"{number:09}.{suffix}")
                entry.size = len(content)
                shard.addfile(entry, io.BytesIO(content))


def _end_with_parent() -> None:
    """A worker that outlived a killed command would write the same shard as the resumed one."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()


def synthesize(arguments: Sequence[str]) -> None:
    config = load_config(ShardsConfig, arguments, presets="synth")
    synth = IDSynth(config.synth, load_lexicon(config.lexicon), config.seed)
    description = {k: v for k, v in asdict(config).items() if k not in ("out", "workers")}
    description |= {"faces": [face.path.name for face in synth.faces]}
    # Settings that are off go unmentioned, as in data sets that predate them.
    for name in ("damage_share", "wear_share", "natural_frequencies"):
        if not description["synth"][name]:
            del description["synth"][name]
    sources = {"synth.fonts": synth.sources(), "lexicon": named(config.lexicon)}
    with claim_job(Path(config.out), DESCRIPTION, description, sources) as folder:
        starts = range(0, config.lines, config.lines_per_shard)
        missing = [start for start in starts if not shard_path(config, start).exists()]
        with ProcessPoolExecutor(config.workers, get_context("spawn"), _end_with_parent) as pool:
            written = pool.map(partial(write_shard, config, synth), missing)
            done = len(starts) - len(missing)
            list(track(written, "shards", len(starts), done, console=console))
    console.print(f"{config.lines} lines in {len(starts)} shards are in {folder}")
