"""Writing files so that a crash leaves either the old content or the new."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from common.console import console
from common.errors import InputError, require

# Stored in checkpoints, run folders, adapters, weights and data sets.
FORMAT = 1
MAX_TEXT_BYTES = 2**31


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path` to write to; move it into place once it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # a full disk's error names no file
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def keeping_old(path: Path, backup: Path) -> Iterator[None]:
    """What `path` held before the block becomes `backup` after it. Neither is ever missing."""
    held = backup.with_name(f".partial.{backup.name}")
    held.unlink(missing_ok=True)
    try:
        if path.exists():
            try:
                held.hardlink_to(path)
            except OSError:  # some network and removable drives have no links
                shutil.copyfile(path, held)
        yield
        if held.exists():
            held.replace(backup)
    finally:
        held.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. Once whole it becomes `path`, which must be absent or empty."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial.", dir=path.parent) as scratch:
        yield Path(scratch, "folder")
        Path(scratch, "folder").replace(path)


@contextmanager
def streamed(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that gets its name once it is whole. Until then it is `NAME.partial`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w", encoding=encoding, newline="") as file:
        yield file
    partial.replace(path)


@contextmanager
def locked_folder(folder: Path, marker: str) -> Iterator[Path]:
    """Own a folder that is new, empty, or ours already, as the file `marker` shows."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_empty = all(path.name.startswith(".") for path in folder.iterdir())
        require(
            is_empty or (folder / marker).is_file(),
            f"{folder} holds other files; choose another out",
        )
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    try:
        yield folder
    finally:
        lock.release()


def check_is_no_input(output: Path, inputs: Iterable[Path | None]) -> None:
    is_input = output.exists() and any(p and p.exists() and output.samefile(p) for p in inputs)
    require(not is_input, f"{output} is an input, and would be overwritten")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_keeping_old(path: Path, text: str) -> Path | None:
    """Any other content that `path` had moves to NAME.1, NAME.2 and so on, which is returned."""
    if not path.exists():
        write_text(path, text)
    if path.read_bytes().splitlines() == text.encode().splitlines():
        return None
    backup = _numbered(path, ".")
    with keeping_old(path, backup):
        write_text(path, text)
    return backup


def set_aside(path: Path) -> Path:
    """Frees a default name, and returns it. What had it becomes NAME-1, NAME-2 and so on."""
    if path.exists():
        aside = path.rename(_numbered(path, "-"))
        console.print(f"The earlier {path} is now {aside}")
    return path


def _numbered(path: Path, separator: str) -> Path:
    """The first such name that is free."""
    names = (path.with_stem(f"{path.stem}{separator}{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def as_text_cell(text: str) -> str:
    """A spreadsheet would run a CSV cell that starts like a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text


def write_json(path: Path, content: dict) -> None:
    """NaN and infinity, which JSON lacks, become null."""
    plain = json.loads(json.dumps({"format": FORMAT, **content}), parse_constant=lambda _: None)
    write_text(path, json.dumps(plain, ensure_ascii=False, indent=2) + "\n")


def check_format(found: object, path: Path) -> None:
    require(
        str(found) == str(FORMAT),
        f"{path} has format {found}, and this version reads format {FORMAT}",
    )


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        require(path.stat().st_size <= max_bytes, f"{path} is over {max_bytes // 2**20:,} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, row {row}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    require("\0" not in text, f"{path} is not UTF-8 text; save the file as UTF-8")
    return text
