import errno
import json
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from common.errors import InputError
from common.io.files import keeping_old, locked_folder, replacing, write_json
from common.io.weights import write_tensors
from common.training.checkpoints import read_checkpoint


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match=r"disk full: .*file"), replacing(path) as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "disk full")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_and_its_backup_are_never_missing(has_links, monkeypatch):
    path, backup, move = Path("last"), Path("previous"), Path.replace
    path.write_text("2")
    backup.write_text("1")
    seen = []

    def watched(source, target):
        move(source, target)
        seen.append(path.read_text() + backup.read_text())

    monkeypatch.setattr(Path, "replace", watched)
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", Mock(side_effect=PermissionError))
    with keeping_old(path, backup), replacing(path) as partial:
        partial.write_text("3")
    assert seen == ["31", "32"] and sorted(Path().iterdir()) == [path, backup]


def test_a_folder_has_one_writer_and_is_never_someone_elses(tmp_path):
    with locked_folder(tmp_path, "marker"), pytest.raises(InputError, match="another run"):
        locked_folder(tmp_path, "marker").__enter__()
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        locked_folder(tmp_path, "marker").__enter__()


class TouchesAFile:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


@pytest.mark.parametrize(
    ("content", "cut", "message"),
    [
        ({"format": 99}, None, "format 99"),
        ({"format": 1}, 100, "damaged"),
        (TouchesAFile(), None, "more than"),
        (torch.zeros(1), None, "damaged"),
    ],
)
def test_bad_checkpoints_are_refused(content, cut, message):
    path = Path("last.ckpt")
    torch.save(content, path)
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(InputError, match=message):
        read_checkpoint(path)
    assert not Path("touched").exists()


def test_files_are_plain_json_and_as_readable_as_any_other():
    write_json(Path("summary.json"), {"after": [float("nan"), -float("inf"), 0.5]})
    assert json.loads(Path("summary.json").read_text())["after"] == [None, None, 0.5]
    write_tensors(Path("weights"), {"a": torch.zeros(1)})
    Path("plain").touch()
    assert Path("weights").stat().st_mode == Path("plain").stat().st_mode
