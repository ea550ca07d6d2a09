"""A run folder may be someone else's, and its config names code by import path."""

import os
import pkgutil
import re
import site
import sysconfig
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from common.config.parts import TARGET, Component
from common.errors import require

OURS = "poca", "idspect"
TRUSTED = "POCA_TRUSTED_PACKAGES"


def check_trusted(parts: Iterable[Component | None], run: Path, typed: Sequence[str] = ()) -> None:
    """Refuse what a stranger could supply or misuse: code in the run, libraries, their server.

    What the user has `typed` as key=value is their own.
    """
    named = os.getenv(TRUSTED, "").split(",")
    own = {argument.partition("=")[2] for argument in typed}
    for part in filter(None, parts):
        if (url := part.get("url")) and url not in own:
            require(
                _is_local(str(url)),
                f"{run} would send pictures to {url}. If you trust it, give that url again, as in "
                f"rewards.NAME.url={url}",
            )
        if TARGET not in part or (path := str(part[TARGET])) in own:
            continue
        package = path.replace(":", ".").partition(".")[0]
        require(
            package in named
            or ((package in OURS or _is_the_users(package, run)) and _defines(package, path)),
            f"{run} names {path}, which is neither this project's nor your own code on the path. "
            f"If you trust the run, set {TRUSTED}={package}",
        )


def _is_local(url: str) -> bool:
    return re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url) is not None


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
    """Not so in `poca.parts.torch.load`, which only starts in the package."""
    try:
        target = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError):
        return True  # nothing can be called, and building the part will say why
    return str(getattr(target, "__module__", "")).partition(".")[0] == package
