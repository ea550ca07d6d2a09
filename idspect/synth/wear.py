"""What print, light and cameras do to sound glyphs. Unless it has seen this, a critic flags it."""

import cv2
import numpy as np


def field(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise [H, W] of deviation about 1, with features `grain` pixels apart."""
    grid = rng.standard_normal((2 + np.array(shape[:2]) / grain).astype(int), np.float32)
    return cv2.resize(grid, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def wear_ink(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ink [H, W] that has bled or faded unevenly. No stroke vanishes."""
    if rng.random() < 0.5:
        soft = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.6, 1.4))
        gain = np.exp(field(ink.shape, rng.uniform(2, 9), rng) * rng.uniform(0.1, 0.3))
        ink = np.maximum(ink / 2, (soft * gain * rng.uniform(1, 2.2) - 0.1)).clip(0, 1)
    if rng.random() < 0.6:
        fading = field(ink.shape, np.exp(rng.uniform(0.7, 3)), rng) * rng.uniform(0.08, 0.22)
        ink = ink * (0.8 + fading).clip(0.4, 1)
    return ink


def wear_picture(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A picture [H, W, 3] of uint8 under patchy light, and sharpened as a phone does."""
    worn, contrast = picture.astype(np.float32), float(picture.std((0, 1)).mean())
    if rng.random() < 0.5:
        patches = np.tanh(3 * field(picture.shape, np.exp(rng.uniform(1.5, 3.8)), rng) - 2)
        worn += patches[..., None] * contrast * rng.normal(0, 0.4)
        worn += field(picture.shape, 2, rng)[..., None] * contrast * rng.uniform(0, 0.25)
    if rng.random() < 0.5:
        worn += (worn - cv2.GaussianBlur(worn, (0, 0), rng.uniform(0.7, 2))) * rng.uniform(0.3, 2)
    return worn.clip(0, 255).astype(np.uint8)
