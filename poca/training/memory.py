"""Finding a micro-batch that fits, and what to say when memory runs out."""

from collections.abc import Callable

import torch

from common.training.ranks import gather
from poca.config import PolicyConfig

MOST = 32  # more would be no faster
USABLE = 0.9  # of the card; the rest is for rewards and fragments


def largest_batch(
    rehearse: Callable[[int], None], wanted: int, reserved: int, device: torch.device
) -> int:
    """Doubles while twice the measured need fits, so memory never runs out on the way."""
    batch, most = 1, min(MOST, wanted)
    while 2 * batch <= most:
        need, room = _measure(rehearse, batch, device)
        if not all(gather([2 * need + reserved <= room])):
            break
        batch *= 2
    return batch


def _measure(rehearse: Callable[[int], None], batch: int, device: torch.device) -> tuple[int, int]:
    """The bytes that it needs beyond what is held anyway, and those that it could have."""
    rehearse(batch)  # compiling takes memory of its own
    held = torch.cuda.memory_allocated(device)
    torch.cuda.reset_peak_memory_stats(device)
    rehearse(batch)
    ours = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return torch.cuda.max_memory_allocated(device) - held, int(USABLE * ours) - held


def advice(config: PolicyConfig, micro_batch: int) -> str:
    generator, trainer = config.generator, config.trainer
    same_run = {
        f"micro_batch={micro_batch // 2}": micro_batch > 1,
        "micro_batch=auto": config.micro_batch != "auto",
        "gradient_checkpointing=true": not config.gradient_checkpointing,
        "generator.offload=encoders": generator.get("offload", "") is None,
        "generator.offload=all": generator.get("offload", "all") != "all",
        "trainer.strategy=fsdp": trainer.ranks > 1 and trainer.strategy != "fsdp",
    }
    new_run = {
        f"generator.bits={generator.get('bits', 0) // 2}": generator.get("bits", 0) > 4,
        "trainer.precision=bf16": trainer.precision == "fp32",
        f"lora.rank={config.lora.rank // 2}": config.lora.rank > 16,
        "smaller pictures": True,
    }
    same, new = (", ".join(filter(options.get, options)) for options in (same_run, new_run))
    return "\n".join(
        [
            "the accelerator's memory ran out",
            *([f"The same run goes on with any of: {same}"] if same else []),
            f"A new run needs less with: {new}",
        ]
    )
