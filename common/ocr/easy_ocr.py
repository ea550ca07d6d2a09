"""EasyOCR, the engine of POCA's own recipe, behind the interface of the default one."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np
import torch
from filelock import FileLock

from common.errors import InputError
from common.ocr.bands import Band
from common.ocr.detection import Look
from common.ocr.engine import Ocr, Spelling, Symbol


class EasyOcr(Ocr):
    def __init__(self, folder: str | None, device: torch.device) -> None:
        super().__init__(device)
        try:
            import easyocr
        except ImportError:
            raise InputError('EasyOCR is an extra: run pip install ".[easyocr]"') from None
        # Ranks would download into one temp.zip, and delete each other's half-written weights.
        download = FileLock(Path(easyocr.config.MODULE_PATH, ".download.lock"))
        try:
            with nullcontext() if folder else download:
                self._reader = easyocr.Reader(
                    ["ch_sim", "en"],
                    gpu=False,
                    model_storage_directory=folder,
                    download_enabled=folder is None,
                    quantize=False,
                    verbose=False,
                )
        except OSError as error:
            models = (
                easyocr.config.detection_models["craft"],
                easyocr.config.recognition_models["gen2"]["zh_sim_g2"],
            )
            raise InputError(
                f"EasyOCR lacks its weights ({error}). Unzip "
                f"{' and '.join(model['url'] for model in models)} into a folder, "
                "and give it as the reward's `weights`"
            ) from None
        # Given a GPU, it would wrap its networks in DataParallel, which insists on the first one.
        self._reader.device = str(device)
        self._reader.detector.to(device)
        self._reader.recognizer.to(device)

    @property
    def alphabet(self) -> frozenset[str]:
        return frozenset(self._reader.character)

    def detect(self, pictures: Sequence[np.ndarray], look: Look) -> list[list[Band]]:
        return list(map(self._bands, pictures))

    def _bands(self, picture: np.ndarray) -> list[Band]:
        (upright,), (tilted,) = self._reader.detect(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        quads = [[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for x0, x1, y0, y1 in upright]
        return list(map(Band.around, quads + tilted))

    def spell(self, crops: Sequence[np.ndarray]) -> list[Spelling]:
        """One crop a call: EasyOCR pads a batch to its widest crop, and sorts the results."""
        spellings = []
        for line in crops:
            found = self._reader.recognize(cv2.cvtColor(line.copy(), cv2.COLOR_RGB2GRAY))
            text, confidence = (found[0][1], float(found[0][2])) if found else ("", 0.0)
            places = (np.arange(len(text)) + 0.5) / max(len(text), 1)  # it does not say
            spellings.append(
                Spelling([Symbol(c, confidence, x) for c, x in zip(text, places, strict=True)])
            )
        return spellings
