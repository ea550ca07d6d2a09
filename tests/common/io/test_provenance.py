import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from common.errors import InputError
from common.io import provenance
from common.io.jobs import claim_job
from common.io.provenance import changes, fingerprint, key_of, sources_of


@pytest.fixture
def model(_work_in_a_scratch_folder):
    Path("model/unet").mkdir(parents=True)
    Path("model/unet/weights").write_bytes(bytes(1000))
    Path("model/index.json").write_text("{}")
    return Path("model")


@pytest.mark.parametrize("remembered_from", [1, 10**6])
def test_a_fingerprint_follows_the_content_alone(model, remembered_from, monkeypatch, tmp_path):
    monkeypatch.setattr(provenance, "REMEMBERED_FROM", remembered_from)
    monkeypatch.setattr(provenance, "user_cache_path", lambda _: tmp_path / "cache")
    first, weights = fingerprint(model), model / "unet/weights"
    copy = Path(shutil.copytree(model, "copy"))
    (copy / "README.md").touch()
    (copy / ".lock").touch()
    assert fingerprint(copy) == fingerprint(model) == first

    before = weights.stat()
    while weights.stat().st_ctime_ns == before.st_ctime_ns:  # one byte, as `cp -p` would leave it
        weights.write_bytes(bytes(500) + b"\1" + bytes(499))
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    (copy / "unet").rename(copy / "vae")
    assert len({first, fingerprint(model), fingerprint(copy)}) == 3


def test_a_parts_sources_are_its_own_word_or_the_files_in_its_settings(model):
    settings = {"a": {"path": "model"}, "negative": "", "long": "x" * 999, "dot": ".", "n": 1}
    assert sources_of(settings) == [model]
    assert sources_of(settings, SimpleNamespace(sources=lambda: [Path("b")])) == [Path("b")]


def test_changes_are_named_and_storing_changes_nothing():
    origin = {"lora": {"alpha": 2, "targets": ("q", "k")}, "path": Path("a")}
    stored = json.loads(json.dumps(dict(reversed(origin.items())), default=str))
    assert not changes(stored, origin) and key_of(stored) == key_of(origin)
    assert changes({"a": {"b": 1}}, {"a": {"b": 2}, "c": 3}) == [
        "a.b was 1, is now 2",
        "c was not recorded, is now 3",
    ]


def test_a_job_goes_on_only_from_the_same_origin():
    out = Path("out")
    with claim_job(out, "job.json", {"seed": 0}):
        pass  # nothing was made, so nothing can be stale
    with claim_job(out, "job.json", {"seed": 1}):
        (out / "work").touch()
    with pytest.raises(InputError, match="seed was 1, is now 2"):
        claim_job(out, "job.json", {"seed": 2}).__enter__()
    with claim_job(out, "job.json", {"seed": 1}):
        assert (out / "work").exists()
