import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("poca", {"idspect"}), ("idspect", {"poca"}), ("common", {"poca", "idspect"})],
)
def test_the_methods_share_only_common(package, forbidden):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                assert forbidden.isdisjoint(name.split(".")[0] for name in names), path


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


def test_shipped_files_stay_under_16_mib():
    weights = [
        path for name in ("poca", "idspect") for path in (ROOT / name).rglob("*.safetensors")
    ]
    assert len(weights) == 3
    assert max(path.stat().st_size for path in weights) < 16 * 2**20
