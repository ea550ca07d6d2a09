"""Typed configs: defaults from a dataclass, then a preset or file, then `key=value` overrides."""

import dataclasses
import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from common.errors import InputError, require
from common.io.files import read_text
from common.io.provenance import flatten

ConfigT = TypeVar("ConfigT")
MAX_CONFIG_BYTES = 2**20


def load_config(schema: type[ConfigT], arguments: Sequence[str], presets: str) -> ConfigT:
    """Read `[PRESET|FILE] [key=value …]`, with presets from the folder `conf/<presets>`."""
    config = OmegaConf.structured(schema)
    overrides = list(arguments)
    if overrides and ("=" not in overrides[0] or Path(overrides[0]).is_file()):
        _merge_file(config, schema, _find_config(overrides.pop(0), presets), presets)
    for override in overrides:
        require("=" in override, f"{override}: expected key=value")
        with explained(override):
            key, value = override.split("=", 1)
            section = key.rpartition(".")[0]
            if value in ("", "null"):
                _check_is_there(config, schema, key)
            if section and value != "null" and OmegaConf.select(config, section, default=0) is None:
                OmegaConf.update(config, section, {})  # naming one of its keys turns it on
            is_text = takes_text(schema, key) or isinstance(OmegaConf.select(config, key), str)
            is_text &= int not in _kinds(schema, key)  # micro_batch is a number or a word
            if is_text and value not in ("", "null"):
                OmegaConf.update(config, key, value)
            else:
                config.merge_with_dotlist([override])
                is_word = isinstance(OmegaConf.select(config, key), str)
                if is_word and " #" in value and value[0] not in "'\"":  # YAML saw a comment
                    OmegaConf.update(config, key, value)
    with explained("config"):
        return cast(ConfigT, OmegaConf.to_object(config))


def _check_is_there(config: DictConfig, schema: type, key: str) -> None:
    """Dropping a misspelt part would leave the right one in place."""
    section, _, name = key.rpartition(".")
    if section in getattr(schema, "droppable", ()):
        known = list(config[section])
        require(name in known, f"{key} is nothing to drop; there are {', '.join(known)}")


def _merge_file(
    config: DictConfig, schema: type, path: Path, presets: str, heirs: Sequence[Path] = ()
) -> None:
    """With `extends`, a file starts from a preset, or from a file named from its own folder."""
    require(path.resolve() not in heirs, f"{path} extends itself")
    # YAML forbids the tabs that people type, and the no-break spaces that they paste.
    text = read_text(path, MAX_CONFIG_BYTES).expandtabs().replace("\xa0", " ")
    with explained(str(path)):
        content = OmegaConf.create(text)
        if not isinstance(content, DictConfig):
            raise InputError("expected `key: value` lines")
        for key, typed in flatten(yaml.load(text, yaml.BaseLoader)):
            if takes_text(schema, key) and isinstance(OmegaConf.select(content, key), int | float):
                OmegaConf.update(content, key, typed)
        if parent := content.pop("extends", None):
            found = _find_config(str(parent), presets, path.parent)
            _merge_file(config, schema, found, presets, [*heirs, path.resolve()])
        for key, value in flatten(OmegaConf.to_container(content)):
            if value is None:
                _check_is_there(config, schema, key)
        config.merge_with(content)


def takes_text(schema: Any, key: str) -> bool:
    """Such a setting is kept as typed. As YAML, out=007 would become "7" and out=no "False"."""
    return str in _kinds(schema, key)


def _kinds(schema: Any, key: str) -> set[Any]:
    kinds = {schema}
    for name in key.split("."):
        hints = [get_type_hints(kind).get(name) for kind in kinds if dataclasses.is_dataclass(kind)]
        kinds = {
            k for h in hints for k in (get_args(h) if get_origin(h) in (Union, UnionType) else [h])
        }
    return kinds


def _presets(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("conf") / folder)).glob("*.yaml"))}


def _find_config(name: str, presets: str, folder: Path = Path()) -> Path:
    known = _presets(presets)
    if name in known:
        return known[name]
    path = folder / Path(name).expanduser()
    require(path.is_file(), f"{path} is no file and no preset ({', '.join(known)})")
    return path


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Turn the libraries' errors into one line that names the source and the key."""
    try:
        yield
    except (ConfigAttributeError, ConfigKeyError) as error:
        owner = error.object_type
        known = (
            [f.name for f in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
        )
        close = difflib.get_close_matches(str(error.key), known, n=1)
        advice = f"did you mean '{close[0]}'?" if close else f"known: {', '.join(known)}"
        raise InputError(f"{source}: unknown key '{error.full_key}'; {advice}") from None
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise InputError(": ".join(filter(None, [source, error.full_key, cause]))) from None
    except RecursionError:
        raise InputError(f"{source}: nested too deeply") from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{source}: {error}") from None
