import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("poca", {"idspect"}), ("idspect", {"poca"}), ("common", {"poca", "idspect"})],
)
def test_the_methods_share_only_common(package, forbidden):
    for path in (ROOT / package).rglob("*.py"):
        assert forbidden.isdisjoint(name.split(".")[0] for name in imported(path)), path


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import poca.cli, idspect.cli, idspect; idspect.decompose('明')", {"torch", "lightning"}),
        ("from idspect import Inspector; Inspector()", {"lightning", "diffusers", "timm"}),
        ("from poca import advantages", {"lightning", "diffusers"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, heavy):
    script = f"{code}\nimport sys; print(*sys.modules)"
    assert heavy.isdisjoint(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.parametrize("command", ["poca", "idspect"])
def test_idle_threads_are_told_to_give_up_their_cores_before_torch_loads(command, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    monkeypatch.setenv("KMP_BLOCKTIME", "5")  # the user's own stays
    told = "os.environ['GOMP_SPINCOUNT'], os.environ['KMP_BLOCKTIME'], 'torch' in sys.modules"
    script = f"import os, sys, {command}.cli; print({told})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3000 5 False\n"


def test_shipped_files_stay_under_16_mib():
    weights = [
        path for name in ("poca", "idspect") for path in (ROOT / name).rglob("*.safetensors")
    ]
    assert len(weights) == 4
    assert max(path.stat().st_size for path in weights) < 16 * 2**20


# Each room may import those before it.
ROOMS = {
    "common": "errors lazy places seeds batches cores processes console io text config ocr runs "
    "training",
    "idspect": "lexicon manifests labels synth reader verifier judge fitting reports "
    "plugins commands cli",
    "poca": "samplers objectives pareto config generators rewards policy trust parts benchmarks "
    "datasets training commands cli",
}


@pytest.mark.parametrize("package", ROOMS)
def test_imports_run_one_way_between_rooms(package):
    order = ROOMS[package].split()
    for path in (ROOT / package).rglob("*.py"):
        room = path.relative_to(ROOT / package).parts[0].removesuffix(".py")
        if room != "__init__":
            used = {name.split(".")[1] for name in imported(path) if name.startswith(f"{package}.")}
            assert used <= set(order[: order.index(room) + 1]), path
