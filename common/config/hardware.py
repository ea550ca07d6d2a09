"""What the machine can do."""

import torch

from common.config.run import Precision, TrainerConfig
from common.errors import require


def default_device(trainer: TrainerConfig) -> torch.device:
    if trainer.accelerator != "auto":
        is_there = torch.get_device_module(trainer.accelerator).is_available()
        require(is_there, f"trainer.accelerator: this machine has no {trainer.accelerator} device")
        return torch.device(trainer.accelerator)
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_fp8(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 9)


def uses_bf16(precision: Precision, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Emulated bf16 is several times slower than fp32.
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
