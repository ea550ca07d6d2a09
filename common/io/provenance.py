"""The rule for all that is cached or resumed: a result is reused only if the same things made it.

An origin is a dict that names those things: settings as they are, and weights and inputs by their
`fingerprint`. A cache files its entries under the origin's `key_of`, so that a stale one is never
found. A folder of results stores its origin, and `require_same` refuses to mix others into it.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from common.errors import InputError, require
from common.io.files import check_format, read_text, write_json, write_text

Origin = Mapping[str, Any]
Sources = Mapping[str, Sequence[Path]]  # files and folders, by the setting that names them
SOURCES = ".sources.json"
DIGITS = 16
REMEMBERED_FROM = 2**26  # bytes; a smaller file is read again
LISTED_CHANGES = 8


def key_of(origin: object) -> str:
    text = json.dumps(origin, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGITS]


def fingerprint(*paths: Path) -> str:
    """Of the content of files and folders, so it survives moving and copying them."""
    if len(paths) == 1 and not paths[0].is_dir():
        return _checksum(paths[0])
    files = [(str(file.relative_to(path)), file) for path in paths for file in _files_in(path)]
    with ThreadPoolExecutor(8) as pool:
        checksums = pool.map(_checksum, [file for _, file in files])
        return key_of(list(zip([name for name, _ in files], checksums, strict=True)))


def sources_of(settings: Origin, part: object = None) -> list[Path]:
    """The files behind a part: what its `sources()` gives, else all that its settings name."""
    if hasattr(part, "sources"):
        return list(part.sources())
    texts = (value for _, value in flatten(settings) if isinstance(value, str))
    # Not Path.exists, which raises for a long text.
    return [Path(name) for name in texts if name.strip("./") and os.path.exists(name)]  # noqa: PTH110


def named(*paths: str | None) -> list[Path]:
    """The sources behind settings that may be null."""
    return [Path(path) for path in paths if path]


def changes(stored: Origin, current: Origin) -> list[str]:
    """Each difference in words, by its dotted key. `stored` may have been through JSON."""
    old, new = (dict(flatten(json.loads(json.dumps(o, default=str)))) for o in (stored, current))
    return [
        f"{key} was {old.get(key, 'not recorded')}, is now {new.get(key)}"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]


def require_same(stored: Origin, current: Origin, result: object, advice: str) -> None:
    found = changes(stored, current)
    listed = "; ".join(found[:LISTED_CHANGES])
    names = ", ".join(dict.fromkeys(re.split("[. ]", change)[0] for change in found))
    require(not found, f"{result} was made with other {names} ({listed}); {advice}")


def hold_sources(folder: Path, sources: Sources, has_results: bool) -> None:
    """Note the files that a folder's results are made from, and refuse others from then on."""
    path, present = folder / SOURCES, {k: [*filter(Path.exists, v)] for k, v in sources.items()}
    current = {name: fingerprint(*paths) for name, paths in present.items() if paths}
    if has_results and path.exists():
        stored = read_origin(path)
        replaced = [name for name in current if stored.get(name, current[name]) != current[name]]
        require(
            not replaced,
            f"the files of {' and '.join(replaced)} are not those that {folder} was made with. "
            "Put them back, or choose another out",
        )
    elif current or path.exists():
        write_json(path, current)


def read_origin(path: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged; choose another out") from None
    check_format(stored.get("format"), path)
    return stored


def flatten(tree: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by their dotted keys."""
    if isinstance(tree, Mapping):
        for name, branch in tree.items():
            yield from flatten(branch, f"{key}.{name}" if key else name)
    else:
        yield key, tree


def _files_in(path: Path) -> Iterator[Path]:
    """But for hidden files and notes, which decide no result."""
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith((".", "__pycache__")) and child.suffix != ".md":
            yield from _files_in(child)


def _checksum(path: Path) -> str:
    """A large model is read once: its checksums are remembered until a file is written to."""
    status = path.stat()
    if status.st_size < REMEMBERED_FROM:
        return _read_checksum(path)
    state = path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    note = user_cache_path("poca-idspect") / "checksums" / key_of(state)
    with suppress(OSError):
        if len(known := note.read_text()) == DIGITS:
            return known
    checksum = _read_checksum(path)
    with suppress(OSError):  # a read-only home only costs time
        write_text(note, checksum)
    return checksum


def _read_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]
