"""A client of `idspect serve` for Flow-GRPO, whose environment cannot install this package.

Copy this file beside its rewards.py. It needs only the standard library of Python 3.10.
"""

import base64
import json
import os
import struct
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Callable, Sequence
from http.client import HTTPException
from typing import Any

BATCH_SIZE = 16
RETRIED = 408, 429, 500, 502, 503, 504


def idspect_score(
    device: Any = None, url: str | None = None, timeout: float = 300, retries: int = 5
) -> Callable:
    """The server is at `url`, else at $IDSPECT_URL, else on this machine's port 8000."""
    address = (url or os.getenv("IDSPECT_URL") or "http://127.0.0.1:8000").rstrip("/")

    def score(
        images: Any, prompts: Sequence[str], metadata: Any = None, targets: Any = None
    ) -> tuple[list[float], dict]:
        rows = metadata or [{}] * len(prompts)
        texts = targets or [(row or {}).get("text") or (row or {}).get("target") for row in rows]
        samples, rewards = list(zip(images, prompts, texts, strict=True)), []
        for start in range(0, len(samples), BATCH_SIZE):
            pictures, words, wanted = zip(*samples[start : start + BATCH_SIZE], strict=True)
            encoded = [base64.b64encode(_png(picture)).decode() for picture in pictures]
            request = {"image": encoded, "prompt": words, "text": wanted}
            rewards += _post(f"{address}/compute", request, timeout, retries)["rewards"]
        return rewards, {}

    return score


def _post(url: str, content: dict, timeout: float, retries: int) -> Any:
    # Directly: a cluster's http_proxy is for the way out, and cannot reach a node.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    body = json.dumps(content, default=str).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    for attempt in range(retries + 1):
        time.sleep(2**attempt / 4 if attempt else 0)
        try:
            with opener.open(request, timeout=timeout) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            cause = f"status {error.code}, {error.read(500).decode(errors='replace')}"
            if error.code not in RETRIED:
                break
        except (OSError, HTTPException, ValueError) as error:
            cause = f"{error}; is `idspect serve` running there?"
    raise RuntimeError(f"{url} gave no rewards: {cause}")


def _png(image: Any) -> bytes:
    """From what Flow-GRPO passes: a tensor [3, H, W] in [0, 1], uint8 [H, W, 3], or PIL's."""
    if hasattr(image, "convert"):
        (width, height), pixels = image.size, image.convert("RGB").tobytes()
    else:
        if hasattr(image, "permute"):
            image = image.detach().float()
            if not -0.3 <= image.min() <= image.max() <= 1.3:
                raise ValueError("a picture's tensor must be in [0, 1], without NaN")
            image = (image.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy()
        if image.dtype != "uint8" or image.shape[2:] != (3,):
            raise ValueError(f"a picture must be RGB, not {image.dtype} {list(image.shape)}")
        (height, width, _), pixels = image.shape, image.tobytes()
    rows = (b"\0" + pixels[y * 3 * width : (y + 1) * 3 * width] for y in range(height))
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(rows), 1),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
