"""`idspect adapt`: fitting the verifier to a user's generator, from texts and verdicts alone."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import torch
from rich.progress import track
from torch import Tensor
from torch.nn import functional as F

from common.batches import batched
from common.console import console
from common.errors import require
from common.ocr.engine import plain_inference
from common.ocr.matching import Match
from common.seeds import rng_for, seed_for
from idspect.judge.evidence import Claim, gather_evidence
from idspect.judge.inspector import PICTURES_PER_BATCH, Inspector
from idspect.labels import Labelled, read_labelled
from idspect.verifier.model import Verifier

HELD_OUT, LEAST_ROWS = 5, 20  # one picture in five only measures
STEPS, CHECK_EVERY, BAGS_PER_STEP = 300, 20, 16
HEAD_LR, FUSION_LR = 1e-4, 3e-3


class Bag(NamedTuple):
    """Glyphs that are all sound, or of which at least one is not."""

    views: Tensor
    references: Tensor
    clues: Tensor
    kinds: Tensor
    is_faulty: bool


def adapt(inspector: Inspector, manifest: Path, output: Path) -> dict[str, dict[str, float]]:
    """Returns how right the verdicts on held-out pictures are, before and after."""
    require(output.suffix == ".safetensors", f"{output}: end it in .safetensors")
    require(not output.exists(), f"{output} exists; remove it, or choose another with -o")
    rows = read_labelled(manifest)
    require(rows, f"{manifest} needs a column `verdict`, with sound or faulty")
    require(len(rows) >= LEAST_ROWS, f"{manifest} has fewer than {LEAST_ROWS} pictures")
    for row in rows:
        require(row.image.is_file(), f"{manifest}: there is no {row.image}")
    rows.sort(key=lambda row: (row.is_faulty, seed_for(row.image.name)))
    others = [row for number, row in enumerate(rows) if number % HELD_OUT]
    training, held_out = _bags(inspector, others), _bags(inspector, rows[::HELD_OUT])
    require(
        held_out and len({bag.is_faulty for bag in training}) == 2,
        f"{manifest} needs sound and faulty pictures in which the text can be found",
    )

    verifier = deepcopy(inspector.judge.verifier).requires_grad_()
    groups: list[dict] = [
        {"params": verifier.parameters()},
        {"params": [verifier.fusion], "lr": FUSION_LR},
    ]
    verifier.fusion.requires_grad_()
    optimizer = torch.optim.Adam(groups, HEAD_LR)
    before = after = _measure(verifier, held_out)
    best = deepcopy(verifier.state_dict())
    for step in track(range(1, STEPS + 1), "adapting", console=console):
        drawn = rng_for("adapt", step).integers(len(training), size=BAGS_PER_STEP)
        _losses(verifier, [training[number] for number in drawn]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        verifier.fusion.data[:, 1:].clamp_(min=0)
        if (
            step % CHECK_EVERY == 0
            and (now := _measure(verifier, held_out))["loss"] < after["loss"]
        ):
            after, best = now, deepcopy(verifier.state_dict())
    verifier.requires_grad_(False).load_state_dict(best)
    verifier.cpu().save(output)
    return {"before": before, "after": after}


def _bags(inspector: Inspector, rows: Sequence[Labelled]) -> list[Bag]:
    judge, bags = inspector.judge, []
    matches = (
        match
        for batch in batched(rows, PICTURES_PER_BATCH)
        for match in inspector.map_matches(
            lambda found, _: found, [row.image for row in batch], [row.text for row in batch]
        )
    )
    for row, match in zip(track(rows, "reading", console=console), matches, strict=True):
        for claims, is_faulty in _grouped(row, match):
            with plain_inference(judge.ocr.device):
                views, clues, kinds, *_ = gather_evidence(
                    claims, judge.ocr, judge.reader, judge.lexicon
                )
                references = judge.references([claim.reference for claim in claims])
            bags.append(Bag(views.half(), references, clues, kinds, is_faulty))
    return bags


def _grouped(row: Labelled, match: Match) -> Iterator[tuple[list[Claim], bool]]:
    pairs = [pair for pairs in match.regions for pair in pairs]
    claims: dict[bool | None, list[Claim]] = {True: [], False: [], None: []}
    for (character, mark), label in zip((p for p in pairs if p.expected), row.faults, strict=True):
        if mark and character and character.isalnum():
            claims[label].append(Claim(mark, character))
    yield from (([claim], True) for claim in claims[True])
    if claims[False]:
        yield claims[False], False
    # A missing or inserted character already explains the verdict.
    is_unexplained = row.is_faulty and True not in row.faults and all(map(all, pairs))
    if claims[None] and is_unexplained:
        yield claims[None], True


def _losses(verifier: Verifier, bags: Sequence[Bag]) -> Tensor:
    """[bags]: the negative log-probability of each verdict."""
    *columns, is_faulty = zip(*bags, strict=True)
    views, references, clues, kinds = map(torch.cat, columns)
    odds = verifier.fuse(verifier(views, references), clues, kinds)
    parts = F.logsigmoid(odds).split([len(bag.views) for bag in bags])
    all_sound = torch.stack([part.sum() for part in parts]).clamp(max=-1e-7)
    return -torch.where(odds.new_tensor(is_faulty) > 0, (-all_sound.expm1()).log(), all_sound)


@torch.no_grad()
def _measure(verifier: Verifier, bags: Sequence[Bag]) -> dict[str, float]:
    losses = torch.cat([_losses(verifier, batch) for batch in batched(bags, BAGS_PER_STEP)])
    return {"loss": float(losses.mean()), "right": float(((-losses).exp() > 0.5).float().mean())}
