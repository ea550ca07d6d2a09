"""The IDS reader: pixels of a text line in, IDS tokens out. Plain torch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from common.batches import batched
from common.errors import require, require_between, require_positive
from common.io.files import FORMAT
from common.io.weights import load_state, read_header, weights_file, write_tensors
from common.ocr.pictures import is_column, lying, lying_boxes
from idspect.lexicon.ids import FAULT
from idspect.reader.attention import HEAD_WIDTH
from idspect.reader.critic import Critic
from idspect.reader.locator import Locator
from idspect.reader.nrtr import END, NRTR, ROW_STEP
from idspect.reader.svtr import SVTRv2
from idspect.reader.windows import glyph_windows, line_window

Result = TypeVar("Result")
WEIGHTS_NAME = "reader.safetensors"
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "data" / WEIGHTS_NAME
PADDING = -100  # cross_entropy ignores it
THICKEST_LINE = 56  # pixels; windows are cut without a low-pass filter, so lines shrink first
LINES_PER_BATCH, WINDOWS_PER_BATCH = 64, 256
WINDOWS_IN_CACHE = 32  # the activations of more would not fit a CPU's
NAME_FAULTS_BELOW = -2.9  # the critic's verdict, about where the shipped reader flags a glyph


@dataclass
class ReaderConfig:
    widths: list[int] = field(default_factory=lambda: [64, 96, 192])
    depths: list[int] = field(default_factory=lambda: [1, 1, 2])
    local_blocks: int = 2
    decoder_depth: int = 2
    mlp_ratio: int = 2
    dropout: float = 0.0
    max_tokens: int = 64
    # Null reads one glyph at a time. A number reads whole lines, squeezed to that many pixels.
    line_width: int | None = None
    window: int = 32  # pixels of a glyph's square

    def __post_init__(self) -> None:
        require(
            len(self.widths) == 3 and all(w > 0 and w % HEAD_WIDTH == 0 for w in self.widths),
            f"reader.widths must be three multiples of {HEAD_WIDTH}",
        )
        require(
            len(self.depths) == 3 and min(self.depths) > 0, "reader.depths must be three counts"
        )
        require_positive(self, "decoder_depth", "mlp_ratio", "max_tokens", prefix="reader.")
        require_between(self, 16, 128, "window", prefix="reader.")
        require_between(self, 0, 0.9, "dropout", prefix="reader.")
        require(self.line_width is None or self.line_width >= 32, "reader.line_width is below 32")


def find_weights(path: str | Path | None) -> Path:
    return weights_file(path, SHIPPED_WEIGHTS, "reader")


def _inference(method: Callable[..., Result]) -> Callable[..., Result]:
    """Without gradients, and without a calling trainer's autocast, which would change scores."""

    @wraps(method)
    def run(reader: "Reader", *arguments: Any) -> Result:
        device = reader.decoder.positions.device
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            return method(reader, *arguments)

    return run


def _inside(boxes: np.ndarray, line: np.ndarray) -> np.ndarray:
    return boxes.astype(int).clip(0, np.tile(line.shape[1::-1], 2) - 1)


def _thinned(line: np.ndarray) -> tuple[np.ndarray, float]:
    scale = min(1, THICKEST_LINE / min(line.shape[:2]))
    return cv2.resize(line, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


class Reader(nn.Module):
    def __init__(self, config: ReaderConfig, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.config, self.vocabulary = config, list(vocabulary)
        self.ids = {token: number for number, token in enumerate(vocabulary, END + 1)}
        self.locator = None if config.line_width else Locator()
        self.encoder = SVTRv2(
            config.widths, config.depths, config.local_blocks, config.mlp_ratio, config.dropout
        )
        self.decoder = NRTR(
            len(vocabulary) + 1,
            config.widths[-1],
            config.decoder_depth,
            config.mlp_ratio,
            config.dropout,
            config.max_tokens,
        )
        self.critic = Critic(config.widths[-1]) if FAULT in vocabulary else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode_targets(self, sequences: Sequence[Sequence[str] | None]) -> Tensor:
        """[N, L]: each sequence's ids, END, then PADDING. None is all PADDING."""
        limit = self.config.max_tokens
        targets = np.full((len(sequences), limit + 1), PADDING)
        for row, tokens in zip(targets, sequences, strict=True):
            if tokens is not None:
                ids = [*(self.ids[token] for token in tokens[:limit]), END]
                row[: len(ids)] = ids
        return torch.from_numpy(targets[:, : max((targets != PADDING).sum(1).max(), 1)].copy())

    def token_loss(self, memory: Tensor, targets: Tensor, label_smoothing: float) -> Tensor:
        """Mean cross-entropy per token."""
        lengths, order = (targets != PADDING).sum(1).sort(stable=True)
        memory, targets = memory[order], targets[order]
        total = memory.new_zeros((), dtype=torch.float32)
        # Decoding short and long sequences apart halves the padding.
        cuts = [len(order) // 2, len(order) * 7 // 8]
        parts = (whole.tensor_split(cuts) for whole in (memory, targets, lengths))
        for part, wanted, length in zip(*parts, strict=True):
            if len(part) and length[-1]:
                wanted = wanted[:, : length[-1]]
                logits = self.decoder(part, wanted).flatten(0, 1).float()
                total = total + F.cross_entropy(
                    logits, wanted.flatten(), reduction="sum", label_smoothing=label_smoothing
                )
        return total / lengths.sum().clamp(min=1)

    def read_tokens(self, lines: Sequence[np.ndarray]) -> list[list[str]]:
        return [[token for _, tokens in line for token in tokens] for line in self.read(lines)]

    def read(self, lines: Sequence[np.ndarray]) -> list[list[tuple[np.ndarray, list[str]]]]:
        """The box and tokens of each glyph in each upright line or column [H, W, 3]."""
        readings = []
        for batch in batched(lines, LINES_PER_BATCH):
            cuts = list(map(self._cut, batch))
            decoded = iter(self.read_windows(np.concatenate([windows for _, windows in cuts])))
            readings += [[(box, x) for box in boxes if (x := next(decoded))] for boxes, _ in cuts]
        return readings

    @_inference
    def read_windows(self, windows: np.ndarray) -> list[list[str]]:
        decoded: list[list[str]] = []
        if not len(windows):
            return decoded
        padded = np.pad(windows, [(0, -len(windows) % ROW_STEP), *[(0, 0)] * 3], "edge")
        for batch in torch.from_numpy(padded).split(WINDOWS_PER_BATCH):
            batch = batch.to(self.decoder.positions)  # its device and precision
            parts = batch.split(WINDOWS_IN_CACHE) if batch.is_cpu else [batch]
            memory = torch.cat(list(map(self.encoder, parts)))
            rows = self.decoder.greedy(memory, self._criticise(memory)[1]).tolist()
            decoded += ([self.vocabulary[i - 1] for i in row if i != END] for row in rows)
        return decoded[: len(windows)]

    def _criticise(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Verdicts [N], and a bias [N, classes] that bars the sign of a fault from sound glyphs."""
        bias = memory.new_zeros(len(memory), len(self.vocabulary) + 1)
        if not self.critic:
            return memory.new_full((len(memory),), torch.inf), bias
        verdicts = self.critic(memory.float())
        bias[verdicts > NAME_FAULTS_BELOW, self.ids[FAULT]] = -torch.inf
        return verdicts, bias

    @_inference
    def weigh(self, windows: np.ndarray, wanted: Sequence[Sequence[str]]) -> Tensor:
        """[N, 3]: each window's verdict from the critic, its tokens' mean log-probability, and
        whether they are the very ones that `read_windows` would give, one pass a token.
        """
        order, rows = sorted(range(len(wanted)), key=lambda n: len(wanted[n])), []
        is_cpu = self.decoder.positions.is_cpu
        for batch in batched(order, WINDOWS_IN_CACHE if is_cpu else WINDOWS_PER_BATCH):
            rows.append(
                self.weigh_ink(torch.from_numpy(windows[batch]), [wanted[n] for n in batch])
            )
        return torch.cat(rows)[np.argsort(order)]

    def weigh_ink(self, windows: Tensor, wanted: Sequence[Sequence[str]]) -> Tensor:
        """`weigh` for one batch, with gradients."""
        assert self.critic
        padded = [min(row, len(wanted) - 1) for row in range(len(wanted) + -len(wanted) % ROW_STEP)]
        memory = self.encoder(windows[padded].to(self.decoder.positions))
        targets = self.encode_targets([wanted[row] for row in padded]).to(memory.device)
        logits = self.decoder(memory, targets).float()
        surprise = F.cross_entropy(logits.mT, targets, reduction="none").sum(1)
        verdicts, bias = self._criticise(memory)
        is_token, greedy = targets != PADDING, (logits + bias[:, None]).argmax(2)
        are_read = ((greedy == targets) == is_token).all(1).float()
        columns = verdicts, -surprise / is_token.sum(1), are_read
        return torch.stack(columns, 1)[: len(wanted)]

    def _cut(self, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, width, _ = line.shape
        if not self.locator:
            window = line_window(line, self.config.line_width or 0, is_column(line))
            return np.array([[0, 0, width, height]]), window
        boxes = self.locate(line, is_column(line))
        return boxes, self.windows(line, boxes)

    @_inference
    def locate(self, line: np.ndarray, vertical: bool) -> np.ndarray:
        """Boxes [N, 4] of the ideographs in an upright line or column."""
        assert self.locator
        (line, scale), locate = _thinned(line), self.locator.locate
        return (lying_boxes(locate(lying(line))) if vertical else locate(line)) / scale

    def windows(self, line: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        if width := self.config.line_width:  # each glyph as a line of its own
            cut = (line[y0 : y1 + 1, x0 : x1 + 1] for x0, y0, x1, y1 in _inside(boxes, line))
            return np.concatenate([line_window(glyph, width, False) for glyph in cut])
        line, scale = _thinned(line)
        return glyph_windows(line, boxes * scale, self.config.window)

    def place(self, device: torch.device, bf16: bool) -> "Reader":
        """For inference. The locator and the critic are small, and stay in fp32."""
        for part in (self.encoder, self.decoder):
            part.to(torch.bfloat16 if bf16 else torch.float32)
        return self.to(device)

    def start_from(self, earlier: "Reader") -> None:
        """Take its weights. This reader may have more tokens, a critic, and more last blocks."""
        ours = self.state_dict()
        require(
            self.vocabulary[: len(earlier.vocabulary)] == earlier.vocabulary,
            "start_from: that reader has other tokens; check lexicon and synth.damage_share",
        )
        for name, tensor in earlier.state_dict().items():
            room = ours.get(name, torch.empty(0))
            if name in ("decoder.embedding.weight", "decoder.head.weight"):
                room = room[: len(tensor)]
            require(room.shape == tensor.shape, f"start_from: {name} does not fit `reader`")
            room.copy_(tensor)

    def save(self, path: Path) -> None:
        weights = {
            name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous()
            for name, tensor in self.state_dict().items()
        }
        metadata = {"format": FORMAT, "config": asdict(self.config), "vocabulary": self.vocabulary}
        write_tensors(path, weights, {"idspect": json.dumps(metadata)})

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Reader":
        path = find_weights(path)
        metadata = read_header(path, "idspect", "an IDS reader")
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state alone
            reader = cls(ReaderConfig(**metadata["config"]), metadata["vocabulary"])
        weights = load_file(path)
        weights.pop("critic.calibration", None)  # in 0.2's files; the verifier calibrates now
        return load_state(reader, weights, path)
