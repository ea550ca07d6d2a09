"""The judge as a loss that gradients pass: the reader's for ideographs, and CTC's for the rest.

A generator follows a gradient into any blind spot that stays put. So every look is moved, turned,
softened and given grain at random.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from common.ocr.engine import FRAME_WIDTH, LINE_HEIGHT, Ocr
from common.places import Patch
from common.text.characters import is_ideograph
from idspect.judge.evidence import form_ids
from idspect.lexicon.table import Lexicon
from idspect.reader.model import Reader
from idspect.reader.windows import MARGIN, ink_channel

CRITIC_WEIGHT, LETTERS_WEIGHT = 0.2, 0.3  # beside an ideograph's mean surprise per token
SHIFT, ZOOM, TURN, GRAIN = 0.03, 0.05, 0.04, 0.15  # deviations; the first is of a patch's height
MOST_SAMPLES = 8  # along each side of a window's pixel


def text_loss(
    images: Sequence[Tensor],
    patches: Sequence[Sequence[Patch]],
    seeds: Sequence[int],
    reader: Reader,
    ocr: Ocr,
    lexicon: Lexicon,
) -> Tensor:
    """[N]: the mean over the characters of each picture [3, H, W]. It is 0 without any."""
    windows, tokens, owners = [], [], []
    totals, counts = [0 * image.sum() for image in images], [0] * len(images)
    for number, (image, own, seed) in enumerate(zip(images, patches, seeds, strict=True)):
        rng, side = np.random.default_rng(seed), reader.config.window
        for mesh, text in own:
            if not is_ideograph(text[0]):
                height, width = _sides(mesh)
                frames = max(round(LINE_HEIGHT * width / height / FRAME_WIDTH), 2 * len(text))
                line = _look(image, mesh, LINE_HEIGHT, frames * FRAME_WIDTH, rng)
                totals[number] = totals[number] + LETTERS_WEIGHT * _surprise(line, text, ocr)
            elif reader.ids.keys() >= {*lexicon.tokens(text)}:
                middle = mesh.mean((0, 1))
                wider = middle + (mesh - middle) * (1 + 2 * MARGIN)
                windows.append(_look(image, wider, side, side, rng))
                tokens.append(lexicon.tokens(text))
                owners.append(number)
            counts[number] += len(text)
    losses = torch.stack(totals)
    if windows:
        ink = ink_channel(255 * torch.stack(windows).permute(0, 2, 3, 1))
        verdicts, log_probabilities, _ = reader.weigh_ink(ink, tokens).T
        each = CRITIC_WEIGHT * F.softplus(-verdicts) - log_probabilities
        losses = losses.index_add(0, torch.tensor(owners, device=losses.device), each)
    return losses / losses.new_tensor(counts).clamp(min=1)


def _sides(mesh: np.ndarray) -> tuple[float, float]:
    height = np.linalg.norm(mesh[1] - mesh[0], axis=1).mean()
    return max(height, 1), max(np.linalg.norm(np.diff(mesh[0], axis=0), axis=1).sum(), 1)


def _look(
    image: Tensor, mesh: np.ndarray, rows: int, columns: int, rng: np.random.Generator
) -> Tensor:
    """[3, rows, columns]. Every pixel under it gets a gradient, or a grid would be learned."""
    (height, width), middle = _sides(mesh), mesh.mean((0, 1))
    warp = np.diag(rng.normal(1, ZOOM, 2)) + rng.normal(0, TURN, (2, 2)) * (1 - np.eye(2))
    warp = np.eye(2) + (warp - np.eye(2)) * min(height / width, 1)  # a line's ends move no further
    mesh = middle + (mesh - middle) @ warp + rng.normal(0, SHIFT * height, 2)
    samples = min(math.ceil(height / rows), MOST_SAMPLES)
    corners = image.new_tensor(2 * mesh / image.shape[:0:-1] - 1).permute(2, 0, 1)[None]
    # Interpolated to the edges of the window's pixels, and from there to their middles.
    size = rows * samples + 1, columns * samples + 1
    grid = F.avg_pool2d(F.interpolate(corners, size, mode="bilinear", align_corners=True), 2, 1)
    seen = F.grid_sample(image[None], grid.permute(0, 2, 3, 1), "bilinear", "border", False)
    seen = F.avg_pool2d(seen, samples)
    soft = F.avg_pool2d(seen, 3, 1, 1, count_include_pad=False)
    grain = image.new_tensor(rng.normal(0, GRAIN * rng.random(), (rows, columns)))
    # In proportion, or more contrast would be the easiest way to overcome it.
    return torch.lerp(seen, soft, rng.uniform(-0.2, 0.8))[0] + grain * seen.std((2, 3)).mean()


def _surprise(line: Tensor, text: str, ocr: Ocr) -> Tensor:
    """CTC's loss, with a character's forms as one class, and spaces as blanks."""
    logs = ocr.log_probabilities(ocr.recognizer(line[None]).frames[0]).cpu()  # [T, alphabet]
    blank = frozenset([0, logs.shape[1] - 1])
    labels = list(filter(None, (frozenset(form_ids(character)) - {0} for character in text)))
    classes = [blank, *dict.fromkeys(labels)]
    rest = logs.index_fill(1, torch.tensor(sorted(frozenset().union(*classes))), -torch.inf)
    columns = [logs[:, sorted(ids)].logsumexp(1) for ids in classes] + [rest.logsumexp(1)]
    wanted = torch.tensor([[classes.index(label) for label in labels]], dtype=torch.long)
    merged = torch.stack(columns, 1).log_softmax(1)[:, None]
    frames, letters = torch.tensor([[len(logs)], [len(labels)]])
    loss = F.ctc_loss(merged, wanted, frames, letters, reduction="sum", zero_infinity=True)
    return loss.to(line.device)
