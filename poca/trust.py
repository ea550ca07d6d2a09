"""A run folder may be someone else's, and its config names code by import path."""

import os
import pkgutil
import site
import sysconfig
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from common.config.parts import TARGET, Component
from common.errors import require

OURS = "poca", "idspect"
TRUSTED = "POCA_TRUSTED_PACKAGES"


def check_trusted(parts: Iterable[Component | None], run: Path) -> None:
    """Refuse what a stranger could supply or misuse: code in the run, and installed libraries."""
    named = os.getenv(TRUSTED, "").split(",")
    for path in (str(part[TARGET]) for part in parts if part and TARGET in part):
        package = path.replace(":", ".").partition(".")[0]
        require(
            package in named
            or ((package in OURS or _is_the_users(package, run)) and _defines(package, path)),
            f"{run} names {path}, which is neither this project's nor your own code on the path. "
            f"If you trust the run, set {TRUSTED}={package}",
        )


def _is_the_users(package: str, run: Path) -> bool:
    spec = find_spec(package) if package.isidentifier() else None
    # A bare folder counts as a package, so `runs.theirs.x` would import; it has no location.
    if not (spec and spec.has_location and spec.origin):
        return False
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    others = [run, *map(Path, libraries)]
    origin = Path(spec.origin).resolve()
    return not any(origin.is_relative_to(folder.resolve()) for folder in others)


def _defines(package: str, path: str) -> bool:
    """Not so in `poca.export.torch.load`, which only starts in the package."""
    try:
        target = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError):
        return True  # nothing can be called, and building the part will say why
    return str(getattr(target, "__module__", "")).partition(".")[0] == package
