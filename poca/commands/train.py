"""`poca train`: check everything, load the models, train, report."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch

from common.config.parts import TARGET
from common.console import console, warn
from common.errors import InputError, OutOfMemory, require
from common.processes import is_first_process
from common.runs.folder import (
    REPORT,
    claim,
    fill_in_former,
    load_settings,
    named_run,
    newest_checkpoint,
    stored_setting,
)
from common.runs.report import draw_report, print_before_after
from common.text.characters import is_ideograph
from common.training.curriculum import Curriculum
from common.training.harness import fit
from poca.config import EvaluationConfig, PolicyConfig, default_rewards
from poca.parts import Drawing, Judges
from poca.policy.adapter import START_ADAPTER
from poca.policy.lora_files import LoraFile, lora_files_at
from poca.rewards import judged_by
from poca.training import memory
from poca.training.data import PromptData
from poca.training.gallery import PAGE
from poca.training.grpo import GRPO
from poca.trust import check_trusted


def configure(arguments: Sequence[str]) -> tuple[PolicyConfig, Drawing, Judges]:
    config = load_settings(PolicyConfig, arguments, presets="poca")
    if run := named_run(arguments):
        check_trusted(config.parts, run, arguments[1:])
    fill_in_former(config)
    _check_weights_are_clear(config)
    drawing = Drawing.from_config(config)
    if not newest_checkpoint(Path(config.out)):  # a stored run goes on as it began
        _check_settings_apply(config, drawing)
    return config, drawing, Judges.from_config(config)


def _check_settings_apply(config: PolicyConfig, drawing: Drawing) -> None:
    generator, rollout = drawing.generator, config.rollout
    negative, usual = (getattr(x, "negative_prompt", "") for x in (generator, type(generator)))
    lacking = {
        "difficulty_reward needs a curriculum": config.difficulty_reward and not config.curriculum,
        "evaluation.share is of prompts, so it needs eval_prompts=null": config.eval_prompts
        and config.evaluation.share != EvaluationConfig.share,
        "generator.negative_prompt needs a rollout.guidance above 1": negative != usual
        and not config.is_guided,
        "rollout.adjacent needs rollout.noisy_steps": rollout.adjacent and not rollout.noisy_steps,
        "compile does not go with generator.offload=all": config.compile
        and config.generator.get("offload") == "all",
    }
    for message, is_lacking in lacking.items():
        require(not is_lacking, message)


def _check_weights_are_clear(config: PolicyConfig) -> None:
    """Merged with a preset's, rewards are not in the order that a user's file lists them in."""
    weights, defaults = config.advantage.get("weights"), default_rewards()
    rewards = {name: part for name, part in config.rewards.items() if part}
    is_stored = stored_setting(Path(config.out), "advantage.weights") == weights
    if isinstance(weights, list) and not is_stored:
        named = ", ".join(f"{name}: {x}" for name, x in zip(rewards, weights, strict=False))
        require(
            len(rewards) == 1 or all(part == defaults.get(name) for name, part in rewards.items()),
            f'advantage.weights must name the rewards, as in advantage.weights="{{{named}}}"',
        )


def train(arguments: Sequence[str]) -> None:
    config, drawing, judges = configure(arguments)
    data = PromptData(config, drawing.prepare)
    config.prompts_checksum = data.checksum
    notes, folder = _check_prompts(config, data, judges), Path(config.out)
    resumes, start = newest_checkpoint(folder), None
    if config.start_from:
        start = LoraFile.read(folder / START_ADAPTER if resumes else Path(config.start_from))
    if (run := named_run(arguments)) and not resumes:
        origin = config.start_from or "the base model"
        if Path(origin).resolve() != run.resolve():
            notes.append(f"This run begins with {origin}; start_from={run} begins where that ended")
    if list(judges.rewards) == ["ocr"] and not (config.kl_weight or config.gradient):
        warn("with a text reward alone and kl_weight=0, nothing protects the rest of the picture")

    sources = judges.sources(config)
    if config.start_from and not (resumes and named_run(arguments)):  # else its copy is meant
        sources["start_from"] = lora_files_at(Path(config.start_from))[:1]
    with claim(config, sources):
        if is_first_process():
            console.print("\n".join(notes))
        module = GRPO(config, data, drawing, judges, start)
        callbacks = []
        if config.curriculum:
            callbacks.append(Curriculum(config.curriculum, module, config.prompts_per_step))
        try:
            summary = fit(module, config, callbacks, autocast=False)
        except (OutOfMemory, torch.OutOfMemoryError):
            raise InputError(memory.advice(config, module.micro_batch)) from None
        if is_first_process():
            # A run that had already finished draws no pictures, and keeps its report.
            if module.final_pictures or not (folder / REPORT).exists():
                draw_report(
                    folder, _panels([*judges.rewards, *judges.measures]), module.final_pictures
                )
            print_before_after(summary)
            console.print(f"Pictures and curves: {folder / REPORT}")
            if (folder / PAGE).exists():
                console.print(f"Training pictures: {folder / PAGE}")


def _check_prompts(config: PolicyConfig, data: PromptData, judges: Judges) -> list[str]:
    """Returns what to say of them."""
    notes = [f"{len(data.prompts)} prompts train, and {len(data.held_out)} are held out"]
    if bare := [prompt for prompt in data.prompts if not prompt.text]:
        which = f"{len(bare)} of the training prompts have no text, such as {bare[0].prompt!r:.80}"
        require(
            judged_by(judges.rewards, bare[:1]).any(),
            f"{config.prompts}: {which}, and every reward needs text. Put their words in quotes, "
            "or add a picture reward such as rewards.clip._target_=poca.rewards.clip.ClipScore",
        )
        notes.append(f"{which}; only the picture rewards judge them")
    best_by = config.evaluation.best_by
    if config.gradient:
        _check_is_judged_by_another(config, data)
    require(
        judged_by(judges.measures, data.held_out)[:, list(judges.measures).index(best_by)].any()
        if best_by in judges.measures
        else any(prompt.text for prompt in data.held_out),
        f"no held-out prompt has text, so there is no {best_by}. Put the words to write in quotes, "
        "or set evaluation.best_by to a picture measure",
    )
    return notes


def _check_is_judged_by_another(config: PolicyConfig, data: PromptData) -> None:
    """A gradient fools its own judge sooner than GRPO does."""
    assert config.gradient
    teacher, best_by = config.rewards[config.gradient.reward] or {}, config.evaluation.best_by
    chooser = config.evaluation.measures.get(best_by) or {}
    require(
        chooser.get(TARGET) != teacher[TARGET],
        f"evaluation.best_by is {best_by}, whose gradient trains; choose by another judge",
    )
    letters = (c for x in data.prompts for c in "".join(x.text) if not is_ideograph(c))
    is_by_ocr = best_by in ("ned", "sen_acc") and teacher[TARGET].startswith("idspect")
    if is_by_ocr and any(map(str.isalnum, letters)):
        warn(
            f"for letters and digits, {best_by} comes from the OCR that gave a gradient. "
            "Set evaluation.best_by to another judge, as qwen-glyphs does"
        )


def _panels(names: Sequence[str]) -> dict[str, str]:
    return {
        "text accuracy, held out": "eval/(sen_acc|ned)$",
        **{name: f"(reward|eval)/{re.escape(name)}(_no_text)?$" for name in names},
        "samples in each Pareto front": "pareto/.*_size",
        "groups": "groups/(conflict_rate|flat)",
        "diversity and drift": "(groups|held_out)/(diversity|drift)",
        "gradient norm": "update/grad_norm",
        "seconds a step": "time/(rollout|rewards|update)",
    }
