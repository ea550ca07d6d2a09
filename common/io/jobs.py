"""Long jobs that are not trainings: a folder of their own, and a journal of finished work."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from rich.progress import track

from common.batches import batched
from common.console import console
from common.errors import InputError, require
from common.io.endpoint import CallFailed
from common.io.files import locked_folder, write_json
from common.io.provenance import Sources, hold_sources, read_origin, require_same

Item = TypeVar("Item")
BATCH_SIZE = 16
GIVE_UP_AFTER = 20  # failures in a row


@contextmanager
def claim_job(
    folder: Path, marker: str, origin: dict[str, Any], sources: Sources | None = None
) -> Iterator[Path]:
    """Lock a folder that is new, or holds work of the same origin."""
    with locked_folder(folder, marker):
        others = (path for path in folder.iterdir() if path.name != marker)
        has_results = any(not path.name.startswith(".") for path in others)
        if has_results:  # else it failed while loading
            stored = {k: v for k, v in read_origin(folder / marker).items() if k in origin}
            require_same(stored, origin, folder, "choose another out")
        write_json(folder / marker, origin)
        hold_sources(folder, sources or {}, has_results)
        yield folder


class Journal(dict[str, Any]):
    """A dict whose entries are on disk as soon as they are set."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("ab+") as file:
            file.seek(0)
            whole = file.read().rpartition(b"\n")  # a crash may have cut the last line short
            file.truncate(len(whole[0] + whole[1]))
        try:
            super().__init__(map(json.loads, whole[0].splitlines()))
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged; remove it to start again") from None

    def note(self, key: str, value: Any) -> None:
        """On disk alone, for the next run."""
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([key, value], ensure_ascii=False) + "\n")

    def __setitem__(self, key: str, value: Any) -> None:
        self.note(key, value)
        super().__setitem__(key, value)

    def fill_in_batches(
        self, items: Mapping[str, Item], work: Callable[[Sequence[Item]], list], title: str
    ) -> None:
        """A batch that fails is left to `fill`, which finds the item at fault."""
        batches = batched([key for key in items if key not in self], BATCH_SIZE)
        for keys in track(batches, title, console=console, disable=not batches):
            with suppress(InputError, CallFailed):
                for key, value in zip(keys, work([items[key] for key in keys]), strict=True):
                    self[key] = value

    def fill(
        self, items: Mapping[str, Item], work: Callable[[Item], Any], threads: int, title: str
    ) -> dict[str, str]:
        """Work on the items that have no entry yet. Returns why any of them failed."""
        wanted = [key for key in items if key not in self]
        failures, in_a_row = dict.fromkeys(wanted, "not tried, after many failures in a row"), 0
        pool = ThreadPoolExecutor(threads)
        try:
            keys = {pool.submit(work, items[key]): key for key in wanted}
            finished = as_completed(keys)
            for done in track(finished, title, len(keys), console=console, disable=not keys):
                try:
                    self[keys[done]], in_a_row = done.result(), 0
                    del failures[keys[done]]
                except InputError as error:
                    failures[keys[done]] = str(error)
                except CallFailed as error:
                    failures[keys[done]], in_a_row = str(error), in_a_row + 1
                if in_a_row == GIVE_UP_AFTER:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return failures


def require_no_failures(failures: Sequence[str], what: str) -> None:
    listed = [f"{len(failures)} {what} failed; the same command tries them again", *failures[:10]]
    require(not failures, "\n".join(listed))
