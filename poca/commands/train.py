"""`poca train`: check everything, load the models, train, report."""

import re
from collections.abc import Sequence

from common.console import console, warn
from common.processes import is_first_process
from common.runs.folder import REPORT, claim, load_settings, named_run
from common.runs.report import draw_report, print_before_after
from common.training.curriculum import Curriculum
from common.training.harness import fit
from poca.config import PolicyConfig
from poca.parts import Drawing, Judges
from poca.training.data import PromptData
from poca.training.grpo import GRPO
from poca.trust import check_trusted


def configure(arguments: Sequence[str]) -> tuple[PolicyConfig, Drawing, Judges]:
    if run := named_run(arguments):
        check_trusted(load_settings(PolicyConfig, arguments[:1], presets="poca").parts, run)
    config = load_settings(PolicyConfig, arguments, presets="poca")
    return config, Drawing.from_config(config), Judges.from_config(config)


def train(arguments: Sequence[str]) -> None:
    config, drawing, judges = configure(arguments)
    data = PromptData(config, drawing.generator.prepare)
    config.prompts_checksum = data.checksum
    if list(judges.rewards) == ["ocr"] and not config.kl_weight:
        warn("with a text reward alone and kl_weight=0, nothing protects the rest of the picture")

    with claim(config) as folder:
        if is_first_process():
            console.print(
                f"{len(data.prompts)} prompts train, and {len(data.held_out)} are held out"
            )
        module = GRPO(config, data, drawing, judges)
        callbacks = []
        if config.curriculum:
            callbacks.append(Curriculum(config.curriculum, module, config.prompts_per_step))
        summary = fit(module, config, callbacks, autocast=False)
        if is_first_process():
            # A run that had already finished draws no pictures, and keeps its report.
            if module.final_pictures or not (folder / REPORT).exists():
                draw_report(
                    folder, _panels([*judges.rewards, *judges.measures]), module.final_pictures
                )
            print_before_after(summary)
            console.print(f"Pictures and curves: {folder / REPORT}")


def _panels(names: Sequence[str]) -> dict[str, str]:
    return {
        "text accuracy, held out": "eval/(sen_acc|ned)$",
        **{name: f"(reward|eval)/{re.escape(name)}$" for name in names},
        "samples in each Pareto front": "pareto/.*_size",
        "groups": "groups/(conflict_rate|flat)",
        "gradient norm": "update/grad_norm",
        "seconds a step": "time/(rollout|rewards|update)",
    }
