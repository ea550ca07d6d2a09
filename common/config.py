"""Typed configs: defaults from a dataclass, then a preset or file, then `key=value` overrides."""

import dataclasses
import difflib
import inspect
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from common.errors import InputError, require, require_between, require_positive
from common.files import FORMAT, check_format, read_text

ConfigT = TypeVar("ConfigT")

# A part that users can swap: an import path under `_target_`, and its settings beside it.
Component = dict[str, Any]
TARGET = "_target_"
Precision = Literal["fp32", "bf16", "auto"]  # "auto" is bf16 where the hardware has it


@dataclass
class TrainerConfig:
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    devices: int = 1  # on each node
    nodes: int = 1
    strategy: Literal["ddp", "fsdp"] = "ddp"  # with more than one rank
    precision: Precision = "fp32"

    def __post_init__(self) -> None:
        require_positive(self, "devices", "nodes", prefix="trainer.")

    @property
    def ranks(self) -> int:
        return self.devices * self.nodes


@dataclass
class WandbConfig:
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "poca-idspect"


@dataclass
class RunConfig:
    """What every kind of training has."""

    format: int = FORMAT
    out: str = "runs/run"
    seed: int = 0
    steps: int = 100
    checkpoint_every: int = 10
    eval_every: int = 50
    log_every: int = 1
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)

    def __post_init__(self) -> None:
        check_format(self.format, Path("the config"))
        require_positive(self, "steps", "checkpoint_every", "eval_every", "log_every")
        require_between(self, 0, 2**32 - 1, "seed")

    def evaluates_at(self, steps_done: int) -> bool:
        return steps_done % self.eval_every == 0 or steps_done == self.steps


def load_config(schema: type[ConfigT], arguments: Sequence[str], presets: str) -> ConfigT:
    """Read `[PRESET|FILE] [key=value …]`, with presets from the folder `conf/<presets>`."""
    config = OmegaConf.structured(schema)
    overrides = list(arguments)
    if overrides and ("=" not in overrides[0] or Path(overrides[0]).is_file()):
        _merge_file(config, _find_config(overrides.pop(0), presets), presets)
    for override in overrides:
        require("=" in override, f"{override}: expected key=value")
        with _explained(override):
            key, value = override.split("=", 1)
            section = key.rpartition(".")[0]
            if section and value != "null" and OmegaConf.select(config, section, default=0) is None:
                OmegaConf.update(config, section, {})  # naming one of its keys turns it on
            if isinstance(OmegaConf.select(config, key), str) and value not in ("", "null"):
                # As YAML, out=007 would become "7" and out=no "False".
                OmegaConf.update(config, key, value)
            else:
                config.merge_with_dotlist([override])
    with _explained("config"):
        return cast(ConfigT, OmegaConf.to_object(config))


def _merge_file(config: DictConfig, path: Path, presets: str) -> None:
    """A file may start from a preset, with `extends: NAME`."""
    with _explained(str(path)):
        content = OmegaConf.create(read_text(path))
        if not isinstance(content, DictConfig):
            raise InputError("expected `key: value` lines")
        if parent := content.pop("extends", None):
            known = _presets(presets)
            require(parent in known, f"extends: {parent} is no preset ({', '.join(known)})")
            _merge_file(config, known[parent], presets)
        config.merge_with(content)


def _presets(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("conf") / folder)).glob("*.yaml"))}


def _find_config(name: str, presets: str) -> Path:
    known = _presets(presets)
    if name in known:
        return known[name]
    require(Path(name).is_file(), f"{name} is no file and no preset ({', '.join(known)})")
    return Path(name)


@contextmanager
def _explained(source: str) -> Iterator[None]:
    """Turn the libraries' errors into one line that names the source and the key."""
    try:
        yield
    except (ConfigAttributeError, ConfigKeyError) as error:
        owner = error.object_type
        known = [f.name for f in dataclasses.fields(owner)] if owner and _is_schema(owner) else []
        close = difflib.get_close_matches(str(error.key), known, n=1)
        advice = f"did you mean '{close[0]}'?" if close else f"known: {', '.join(known)}"
        raise InputError(f"{source}: unknown key '{error.full_key}'; {advice}") from None
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise InputError(": ".join(filter(None, [source, error.full_key, cause]))) from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{source}: {error}") from None


def _is_schema(target: Any) -> bool:
    return dataclasses.is_dataclass(target)


def build(component: Component, name: str, methods: Sequence[str] = ()) -> Any:
    """Make the object that `component` names. A function gets the settings as keywords.

    A dataclass has its settings type-checked, and its defaults are written into `component`, so
    that a run's config.yaml is complete. Only a class that has all of `methods` is ever called.
    """
    settings = {key: value for key, value in component.items() if key != TARGET}
    with _explained(name):
        require(TARGET in component, f"needs {TARGET}, an import path")
        try:
            target = pkgutil.resolve_name(component[TARGET])
        except (ImportError, AttributeError) as error:
            raise InputError(f"cannot import {component[TARGET]}: {error}") from None
        lacking = [method for method in methods if not hasattr(target, method)]
        require(not lacking, f"{component[TARGET]} lacks {', '.join(lacking)}")
        if _is_schema(target):
            typed = OmegaConf.merge(OmegaConf.structured(target), settings)
            component.update(cast(Component, OmegaConf.to_container(typed)))
            return OmegaConf.to_object(typed)
        if inspect.isclass(target):
            return target(**settings)
        inspect.signature(target).bind_partial(**settings)
        return partial(target, **settings)
