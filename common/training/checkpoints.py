"""Atomic checkpoints, at intervals and when the run is told to stop."""

import signal
from io import BytesIO
from pathlib import Path
from types import FrameType
from typing import Any
from zipfile import ZipFile

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from common.console import warn
from common.errors import InputError, StepFailed
from common.io.files import FORMAT, check_format, keeping_old, replacing
from common.training.data import StepData
from common.training.ranks import gather

STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


class DamagedCheckpoint(InputError):
    pass


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with ZipFile(path) as archive:
            is_whole = archive.testzip() is None  # torch does not look at the checksums
        # weights_only: a checkpoint from someone else must not run code.
        checkpoint = is_whole and torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # damage shows as nearly any kind of error
        checkpoint = None
    if not isinstance(checkpoint, dict):
        raise DamagedCheckpoint(f"{path} is damaged, or holds more than tensors and numbers")
    check_format(checkpoint.get("format"), path)
    return checkpoint


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own save copies from the system's temporary folder, which is not atomic."""

    def __init__(self, previous: Path) -> None:
        self.previous = previous

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        # The DataModule knows the step. Lightning's loop state would make it skip steps twice.
        kept = {key: value for key, value in checkpoint.items() if key != "loops"}
        content = BytesIO()  # torch would hide the cause of a failed write
        torch.save({**kept, "format": FORMAT}, content)
        with keeping_old(Path(path), self.previous), replacing(Path(path)) as partial:
            partial.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            return read_checkpoint(Path(path))
        except DamagedCheckpoint as error:
            if Path(path) == self.previous or not self.previous.exists():
                raise
            warn(f"{error}; going on from {self.previous}")
            return read_checkpoint(self.previous)


class Checkpointer(Callback):
    """Ctrl-C, SIGTERM and SIGUSR1 finish the step, save and stop. A second signal stops at once."""

    def __init__(self, data: StepData, path: Path, every: int) -> None:
        self.data, self.path, self.every = data, path, every
        self.stop_signal = 0
        self._handlers: dict[signal.Signals, Any] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's own SIGTERM handler talks to other ranks, and can deadlock doing so.
        self._handlers = {number: signal.signal(number, self._request_stop) for number in STOPS}

    def _request_stop(self, number: int, frame: FrameType | None) -> None:
        self.stop_signal = number
        signal.signal(number, signal.SIG_DFL)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        done = self.data.steps_done
        stop_signal = max(gather([self.stop_signal]))
        if stop_signal or done % self.every == 0 or done == self.data.steps:
            trainer.save_checkpoint(self.path)
        self.stop_signal = stop_signal or self.stop_signal
        trainer.should_stop = bool(stop_signal) or done == self.data.steps  # a run may end early

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        self.on_train_end(trainer, module)
        if isinstance(error, StepFailed) and self.data.steps_done:
            trainer.save_checkpoint(self.path)
            warn(f"saved at step {self.data.steps_done}; the same command resumes the run")

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
