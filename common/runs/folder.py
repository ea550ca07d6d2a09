"""A run's folder: who may write to it, and which config it belongs to."""

import dataclasses
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from common.config.loading import ConfigT, explained, load_config
from common.config.parts import TARGET
from common.config.run import RunConfig
from common.errors import require
from common.io.files import check_format, locked_folder, read_text, write_text
from common.io.provenance import Sources, changes, flatten, hold_sources
from common.processes import is_first_process

CONFIG = "config.yaml"
CHECKPOINT = "checkpoints/last.ckpt"
PREVIOUS_CHECKPOINT = "checkpoints/previous.ckpt"
SETTINGS = "checkpoints/settings.yaml"  # what they were made with, whatever becomes of CONFIG
METRICS = "metrics.csv"
SUMMARY = "summary.json"
REPORT = "report.png"

# These change how a run is carried out or watched, but not what it learns.
_MAY_CHANGE = (
    "out",
    "steps",
    "checkpoint_every",
    "eval_every",
    "log_every",
    "micro_batch",
    "compile",
    "rollout.fp8",
    "rollouts_every",
    "evaluation.keep_adapters",
    "evaluation.patience",
    "workers",
    "wandb",
    "gradient_checkpointing",
    "trainer.devices",
    "trainer.nodes",
    "trainer.strategy",
    "trainer.accelerator",
)


@contextmanager
def claim(config: RunConfig, sources: Sources) -> Iterator[Path]:
    """Lock `config.out` for a new run, or for the rest of a run of the same config and files."""
    folder = Path(config.out)
    if not is_first_process():
        yield folder
        return
    with locked_folder(folder, marker=CONFIG):
        settings = dataclasses.asdict(config)
        if (folder / CONFIG).exists():
            _check_same_run(folder, config, settings)
        hold_sources(folder, sources, bool(newest_checkpoint(folder)))
        for name in (CONFIG, SETTINGS):
            write_text(folder / name, OmegaConf.to_yaml(settings))
        yield folder


def newest_checkpoint(folder: Path) -> Path | None:
    paths = folder / CHECKPOINT, folder / PREVIOUS_CHECKPOINT
    return next((path for path in paths if path.exists()), None)


def named_run(arguments: Sequence[str]) -> Path | None:
    """The run whose own config a training command starts from, if it does."""
    file = Path(arguments[0] if arguments else "")
    return file.parent if file.name == CONFIG and newest_checkpoint(file.parent) else None


def load_settings(schema: type[ConfigT], arguments: Sequence[str], presets: str) -> ConfigT:
    """A run's own config goes on in that folder, also after it was moved or copied."""
    if run := named_run(arguments):
        arguments = [arguments[0], f"out={run}", *arguments[1:]]
    return load_config(schema, arguments, presets)


def _stored_settings(folder: Path) -> dict[str, Any]:
    path = folder / (SETTINGS if (folder / SETTINGS).exists() else CONFIG)
    text = read_text(path)
    with explained(str(path)):
        return dict(flatten(OmegaConf.to_container(OmegaConf.create(text))))


def fill_in_former(config: RunConfig) -> None:
    """A part that has gained a setting since the run began goes on as it was.

    Its class says how, with `formerly = {setting: value}`.
    """
    old = _stored_settings(Path(config.out)) if newest_checkpoint(Path(config.out)) else {}
    for key, target in flatten(dataclasses.asdict(config)):
        section, _, name = key.rpartition(".")
        if name == TARGET and old.get(key) == target:
            part = _owner(config, section)
            for setting, value in getattr(_kind(part), "formerly", {}).items():
                if f"{section}.{setting}" not in old:
                    part.setdefault(setting, value)


def stored_setting(folder: Path, key: str) -> Any:
    """Of the run that was begun in `folder`, if there is one."""
    return _stored_settings(folder).get(key) if newest_checkpoint(folder) else None


def learning_settings(folder: Path) -> dict[str, Any]:
    """Those of a run's settings that decide what it learns."""
    settings = _stored_settings(folder).items()
    return {k: v for k, v in settings if k == "steps" or not _is_under(k, _MAY_CHANGE)}


def _check_same_run(folder: Path, config: RunConfig, settings: dict[str, Any]) -> None:
    old, new = _stored_settings(folder), dict(flatten(settings))
    require("format" in old, f"{folder} is no run folder; choose another out")
    check_format(old["format"], folder / CONFIG)
    old |= _added_since(config, old, new)
    can_resume, is_finished = newest_checkpoint(folder), (folder / SUMMARY).exists()
    if not (can_resume or is_finished or (folder / METRICS).exists()):
        return  # it failed while loading, and the user has mended the settings
    stay = [key for key in old.keys() | new.keys() if not _may_change(config, key)]
    found = changes(*({key: values.get(key) for key in stay} for values in (old, new)))
    if not found and new["steps"] < old["steps"]:
        found.append(f"steps was {old['steps']} and may only be raised")
    advice = "choose another out"
    if hasattr(config, "start_from") and can_resume:
        advice = f"to go on from its adapter, add out=NEW start_from={folder}; or just out=NEW"
    require(not found, f"{folder} holds another run ({'; '.join(found)}); {advice}")
    require(
        can_resume or not is_finished,
        f"{folder} holds a finished run without its checkpoint; choose another out",
    )


def _added_since(config: RunConfig, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The defaults of settings that the stored run predates. They do what was done before."""
    sections, defaults = {key.rpartition(".")[0] for key in old}, {}
    for key in new.keys() - old.keys():
        section, _, name = key.rpartition(".")
        if section in sections:
            kind = _kind(_owner(config, section))
            defaults[key] = getattr(kind, "formerly", {}).get(name, getattr(kind, name, None))
    return defaults


def _may_change(config: RunConfig, key: str) -> bool:
    """A part names its own such settings, as a reward does the address of its server."""
    section, _, name = key.rpartition(".")
    own = getattr(_kind(_owner(config, section)), "may_change", ())
    return name in own or _is_under(key, _MAY_CHANGE)


def _owner(config: Any, section: str) -> Any:
    for step in filter(None, section.split(".")):
        config = config.get(step) if isinstance(config, dict) else getattr(config, step, None)
    return config


def _kind(owner: Any) -> Any:
    if not (isinstance(owner, dict) and TARGET in owner):
        return type(owner)
    with suppress(ImportError, AttributeError, ValueError):  # building the part will say why
        return pkgutil.resolve_name(owner[TARGET])


def _is_under(key: str, roots: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{root}.") for root in roots)
