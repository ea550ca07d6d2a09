"""How often IDSynth draws each character of its alphabet, when not uniformly."""

import math
from collections import defaultdict
from collections.abc import Sequence

from common.errors import InputError
from common.text.characters import gb2312
from common.training.mixture import Mixture

BINS_PER_OCTAVE = 4  # so a character's share is within a fifth of its frequency


def by_level(alphabet: Sequence[str], shares: list[float]) -> Mixture:
    """Shares for GB 2312 level 1, level 2 and the rest."""
    level = dict.fromkeys(gb2312(1), 0) | dict.fromkeys(gb2312(2), 1)
    mixture = Mixture([[], [], []], shares)
    for index, character in enumerate(alphabet):
        mixture.bins[level.get(character, 2)].append(index)
    return mixture


def natural(alphabet: Sequence[str]) -> Mixture:
    """As in running Chinese text. A character that wordfreq has never seen is not drawn."""
    try:
        from wordfreq import get_frequency_dict
    except ImportError:
        raise InputError("synth.natural_frequencies needs `pip install wordfreq`") from None
    counts: defaultdict[str, float] = defaultdict(float)
    for word, frequency in get_frequency_dict("zh").items():
        for character in word:
            counts[character] += frequency
    bins = defaultdict(list)
    for index, character in enumerate(alphabet):
        if character in counts:
            bins[round(BINS_PER_OCTAVE * math.log2(counts[character]))].append(index)
    shares = [sum(counts[alphabet[index]] for index in members) for members in bins.values()]
    return Mixture(list(bins.values()), shares)
