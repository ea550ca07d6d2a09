"""Parts that users can swap, which a config names by import path."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from omegaconf import OmegaConf

from common.config.loading import explained, takes_text
from common.errors import InputError, require

Component = dict[str, Any]  # an import path under `_target_`, and its settings beside it
TARGET = "_target_"


def build(component: Component, name: str, methods: Sequence[str] = ()) -> Any:
    """Make the object that `component` names. A function gets the settings as keywords.

    A dataclass has its settings type-checked, and its defaults are written into `component`, so
    that a run's config.yaml is complete. Only a class that has all of `methods` is ever called.
    """
    settings = {key: value for key, value in component.items() if key != TARGET}
    with explained(name):
        require(TARGET in component, f"needs {TARGET}, an import path")
        try:
            target = pkgutil.resolve_name(component[TARGET])
        except (ImportError, AttributeError) as error:
            raise InputError(f"cannot import {component[TARGET]}: {error}") from None
        lacking = [method for method in methods if not hasattr(target, method)]
        require(not lacking, f"{component[TARGET]} lacks {', '.join(lacking)}")
        if dataclasses.is_dataclass(target):
            for key, value in settings.items():
                require(
                    not (isinstance(value, int | float) and takes_text(target, key)),
                    f"{key} is text, but YAML read it as {value}; put it in quotes",
                )
            typed = OmegaConf.merge(OmegaConf.structured(target), settings)
            component.update(cast(Component, OmegaConf.to_container(typed)))
            return OmegaConf.to_object(typed)
        if inspect.isclass(target):
            return target(**settings)
        inspect.signature(target).bind_partial(**settings)
        return partial(target, **settings)
