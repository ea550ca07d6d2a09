"""The prompts of a run: which train, which are held out, and which a step draws."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from common.config.loading import explained
from common.console import warn
from common.errors import InputError, require
from common.io.provenance import key_of
from common.io.tables import Row, load_records
from common.runs.folder import stored_setting
from common.seeds import rng_for, seed_for
from common.text.prompts import Prompt, hold_out, targets_in
from common.training.data import StepData
from poca.config import PolicyConfig, parse_shape
from poca.datasets.builtin import PREFIX, open_prompts

Prepare = Callable[[Prompt], Prompt]
HELD_OUT = 256


class PromptData(StepData[tuple[list[Prompt], list[int]]]):
    def __init__(self, config: PolicyConfig, prepare: Prepare) -> None:
        # Until 0.2 a checksum was a number, a run saw no column but prompt, text and polygons,
        # and it evaluated on all of eval_prompts.
        is_from_0_2 = isinstance(stored_setting(Path(config.out), "prompts_checksum"), int)
        read, settings = _open_as_in_0_2 if is_from_0_2 else open_prompts, config.evaluation
        unsized: dict[Prompt, Prompt] = {}

        def noting(prompt: Prompt) -> Prompt:
            prepared = prepare(prompt)
            if settings.shape and not (prompt.size or prompt.polygons):
                unsized[prepared] = prompt
            return prepared

        prompts = read(config.prompts, noting)
        if config.eval_prompts:
            self.held_out = read(config.eval_prompts, noting)
            unseen = targets_in(self.held_out)
            self.prompts = [prompt for prompt in prompts if unseen.isdisjoint(targets_in([prompt]))]
            require(self.prompts, f"every target in {config.prompts} is in eval_prompts too")
            if left_out := len(prompts) - len(self.prompts):
                warn(f"{left_out} prompts share a text with eval_prompts, and will not train")
            settings.count = settings.count or (HELD_OUT if is_from_0_2 else len(self.held_out))
            self.held_out = self.held_out[: None if is_from_0_2 else settings.count]
        else:
            settings.count = settings.count or HELD_OUT
            count = min(settings.count, int(settings.share * len(prompts)))
            try:
                self.prompts, self.held_out = hold_out(prompts, count)
            except InputError as error:
                raise InputError(f"{config.prompts}: {error}") from None
        if settings.shape:
            with explained("evaluation.shape"):
                width, height = parse_shape(settings.shape)
                self.held_out = [
                    prepare(replace(unsized[x], width=width, height=height)) if x in unsized else x
                    for x in self.held_out
                ]
        if config.max_prompts:
            self.prompts = sorted(self.prompts, key=lambda prompt: seed_for(_as_in_0_2(prompt)))
            del self.prompts[config.max_prompts :]
        super().__init__(config.steps, config.seed, size=len(self.prompts))
        self.prompts_per_step = config.prompts_per_step
        parts = self.prompts, self.held_out
        self.checksum: int | str = (
            seed_for(*(f"[{', '.join(map(_as_in_0_2, part))}]" for part in parts))
            if is_from_0_2
            else key_of([[prompt.to_json() for prompt in part] for part in parts])
        )

    def costliest(self, pixels: Callable[[Prompt], int]) -> Prompt:
        """The longest prompt, at the largest size."""
        prompts = self.prompts + self.held_out
        largest, longest = max(prompts, key=pixels), max(prompts, key=lambda p: len(p.prompt))
        # Polygons belong to their own size.
        return (
            largest
            if largest.polygons
            else replace(longest, width=largest.width, height=largest.height)
        )

    def make_batch(self, step: int) -> tuple[list[Prompt], list[int]]:
        """The step's prompts, the same on every rank, and the bin that each came from."""
        items, bins = self.mixture.draw(self.prompts_per_step, rng_for(self.seed, "prompts", step))
        return [self.prompts[item] for item in items], bins


def _open_as_in_0_2(source: str, prepare: Prepare) -> list[Prompt]:
    def convert(row: Row) -> Prompt:
        known = row.keys() & {"prompt", "text", "target", "polygons"}
        return prepare(Prompt.from_row({name: row[name] for name in known}))

    if source.startswith(PREFIX):
        return open_prompts(source, prepare)
    return load_records(Path(source), "prompt", convert)


def _as_in_0_2(prompt: Prompt) -> str:
    """What stored runs' checksums, and the order behind `max_prompts`, are made of."""
    return f"Prompt(prompt={prompt.prompt!r}, text={prompt.text!r}, polygons={prompt.polygons!r})"
