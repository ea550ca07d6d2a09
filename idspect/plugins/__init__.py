"""The reward, in the forms that other trainers expect."""

from collections.abc import Mapping, Sequence
from typing import Any

from common.errors import InputError
from common.text.targets import target_of


def targets_of(
    prompts: Sequence[str], metadata: Sequence[Mapping[str, Any] | None] | None = None
) -> list[tuple[str, ...]]:
    """Each sample's `text` or `target`, or else the quoted spans of its prompt."""
    targets = []
    for prompt, fields in zip(prompts, metadata or [None] * len(prompts), strict=True):
        try:
            targets.append(target_of({**(fields or {}), "prompt": prompt}))
        except InputError as error:
            raise InputError(f"the prompt {prompt[:200]!r}: {error}") from None
    return targets
