"""The paper's two rewards, as functions of what was read."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from rapidfuzz.distance import Levenshtein

from common.errors import require
from common.text.alignment import align, credited, matched_places
from common.text.characters import normalize
from common.text.spelling import characters_of
from common.text.targets import as_regions
from idspect.lexicon.ids import split_characters
from idspect.lexicon.table import Lexicon, load_lexicon

Matching = Literal["crop", "consistency", "concatenation", "character"]
Text = str | Sequence[str]  # one string, or one per region
Tokens = Sequence[str]


def joined(text: Text) -> str:
    return "".join(as_regions(text))


def checked_regions(text: Text) -> tuple[str, ...]:
    regions = as_regions(text)
    require(any(map(characters_of, regions)), "the target text is empty")
    return regions


def semantic_reward(read_text: Text, target_text: Text) -> float:
    """1 if the target occurs in the reading, else 1 − min(Levenshtein, |target|) / |target|."""
    target = normalize("".join(checked_regions(target_text)))
    reading = normalize("".join(read_text))
    if target in reading:
        return 1.0
    return 1 - min(Levenshtein.distance(reading, target), len(target)) / len(target)


def ids_reward(
    crops: Sequence[Tokens],
    target_text: Text,
    matching: Matching = "crop",
    transcripts: Sequence[str] | None = None,
    lexicon: Lexicon | None = None,
) -> float:
    """How well the tokens read from each crop match the target's, from 0 to 1.

    crop: token F1, each crop aligned to its own span, each target token credited once.
    concatenation: token F1 of the crops joined in the order given.
    consistency: token F1 against what OCR read in the same crop, `transcripts`.
    character: characters matched one to one, in any order, by token edit distance.
    """
    require(matching in get_args(Matching), f"matching must be one of {get_args(Matching)}")
    lexicon = lexicon or load_lexicon()
    wanted = lexicon.decompose(joined(target_text))
    if matching == "character":
        read = [character for tokens in crops for character in split_characters(tokens)]
        return _character_similarity(read, split_characters(wanted))
    if matching == "consistency":
        require(len(transcripts or ()) == len(crops), "consistency needs a transcript per crop")
        references = [lexicon.decompose(transcript) for transcript in transcripts or ()]
        credit = sum(map(_matches, crops, references))
        wanted = [token for tokens in references for token in tokens]
    elif matching == "concatenation":
        credit = _matches([token for tokens in crops for token in tokens], wanted)
    else:
        target, *pieces = _as_strings(wanted, *crops)
        credit = credited(align(pieces, target))
    return 2 * credit / max(len(wanted) + sum(map(len, crops)), 1)


def _as_strings(*sequences: Tokens) -> list[str]:
    """One symbol per token, whatever the order of the sequences."""
    tokens = sorted({token for sequence in sequences for token in sequence})
    symbols = {token: chr(number) for number, token in enumerate(tokens)}
    return ["".join(map(symbols.__getitem__, sequence)) for sequence in sequences]


def _matches(read: Tokens, wanted: Tokens) -> int:
    return matched_places(*_as_strings(read, wanted)).bit_count()


def _character_similarity(read: Sequence[Tokens], wanted: Sequence[Tokens]) -> float:
    from rapidfuzz.process import cdist
    from scipy.optimize import linear_sum_assignment

    if not read or not wanted:
        return 0.0
    strings = _as_strings(*read, *wanted)
    scorer = Levenshtein.normalized_similarity
    similarity = cdist(strings[: len(read)], strings[len(read) :], scorer=scorer, dtype=np.float64)
    pairs = linear_sum_assignment(similarity, maximize=True)
    return float(similarity[pairs].sum() / max(similarity.shape))
