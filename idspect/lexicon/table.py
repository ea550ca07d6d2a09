"""Recursive decomposition of ideographs, from BabelStone's IDS data."""

import gzip
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from common.errors import InputError, require
from common.io.files import read_text
from common.text.characters import gb2312, is_ideograph
from idspect.lexicon.ids import FAULT, MAX_TOKENS, Node, parse, tokenize

TABLE = Path(__file__).parents[1] / "data" / "ids.txt.gz"
MAX_DEPTH = 10  # some entries lead back to themselves
_GB18030_RANGES = (
    (0x3400, 0x4DB5),
    (0x4E00, 0x9FEF),
    (0x20000, 0x2A6D6),
    (0x2A700, 0x2B734),
    (0x2B740, 0x2B81D),
    (0x2B820, 0x2CEA1),
    (0x2CEB0, 0x2EBE0),
)
_UNIFIED_IN_COMPATIBILITY_BLOCK = (
    "\ufa0e\ufa0f\ufa11\ufa13\ufa14\ufa1f\ufa21\ufa23\ufa24\ufa27\ufa28\ufa29"
)


@cache
def gb18030() -> str:
    """The 87,887 ideographs of GB 18030-2022."""
    ranges = (range(first, last + 1) for first, last in _GB18030_RANGES)
    return (
        "".join(chr(code) for codes in ranges for code in codes) + _UNIFIED_IN_COMPATIBILITY_BLOCK
    )


class Lexicon:
    """`table` maps a character to one level of its IDS. Any other character is a component."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self.table = table
        self._expansions: dict[tuple[str, int], tuple[str, ...]] = {}

    @classmethod
    def from_forms(cls, forms: Iterable[tuple[str, str, str]]) -> "Lexicon":
        """From (character, regions, IDS) rows. The first mainland form wins, else the first."""
        chosen: dict[str, str] = {}
        for character, _, sequence in sorted(forms, key=lambda form: "G" not in form[1]):
            chosen.setdefault(character, "".join(tokenize(sequence)))
        # ？ stands for any shape at all, so a character that has one stays whole.
        table = {c: ids for c, ids in chosen.items() if ids != c and "？" not in ids}
        return cls(_without_collisions(table))

    @classmethod
    def from_file(cls, path: Path) -> "Lexicon":
        """From BabelStone's IDS.TXT: `U+660E<tab>明<tab>^⿰日月$(GHTJKPV)`."""
        forms = []
        for row, line in enumerate(read_text(path).splitlines(), 1):
            if not line.strip() or line.startswith("#"):
                continue
            entry = re.match(r"U\+\w+\t(.)((?:\t\^[^$]+\$\([^)]*\))+)", line)
            try:
                if not entry:
                    raise InputError("expected U+XXXX, the character and ^IDS$(regions), with tabs")
                for sequence, regions in re.findall(r"\^([^$]+)\$\(([^)]*)\)", entry[2]):
                    parse(tokenize(sequence))
                    forms.append((entry[1], regions, sequence))
            except InputError as error:
                raise InputError(f"{path}, row {row}: {error}") from None
        require(forms, f"{path} has no entries")
        try:
            lexicon = cls.from_forms(forms)
            for character in lexicon.table:
                lexicon.tokens(character)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return lexicon

    def tokens(self, character: str, depth: int = MAX_DEPTH) -> tuple[str, ...]:
        if not depth or character not in self.table:
            return (character,)
        if (character, depth) not in self._expansions:
            parts = tokenize(self.table[character])
            expanded = tuple(token for part in parts for token in self.tokens(part, depth - 1))
            require(len(expanded) <= MAX_TOKENS, f"{character} expands to over {MAX_TOKENS} tokens")
            self._expansions[character, depth] = expanded
        return self._expansions[character, depth]

    def tree(self, character: str, depth: int = MAX_DEPTH) -> Node:
        """`tokens` as a tree, whose subtrees know the characters they spell."""
        if not depth or character not in self.table:
            return Node(character)

        def expand(node: Node) -> Node:
            if not node.parts:
                return self.tree(node.token, depth - 1)
            return Node(node.token, tuple(map(expand, node.parts)))

        root = expand(parse(tokenize(self.table[character])))
        return Node(root.token, root.parts, character)

    def decompose(self, text: str) -> list[str]:
        return [token for character in ideographs(text) for token in self.tokens(character)]

    def spelled_by(self, tokens: Iterable[str]) -> str | None:
        """The character with this expansion. Of several, a GB 2312 one."""
        if not (key := tuple(tokens)) or FAULT in key:
            return None
        return self._common.get(key) or self._all.get(key)  # the second takes long to build

    @cached_property
    def _common(self) -> dict[tuple[str, ...], str]:
        return {self.tokens(character): character for character in gb2312()}

    @cached_property
    def _all(self) -> dict[tuple[str, ...], str]:
        return {self.tokens(character): character for character in gb18030()[::-1]}

    @cached_property
    def vocabulary(self) -> list[str]:
        """Every operator and component that GB 18030-2022 needs."""
        return sorted({token for character in gb18030() for token in self.tokens(character)})


def ideographs(text: str) -> str:
    return "".join(filter(is_ideograph, unicodedata.normalize("NFKC", text)))


def _collisions(table: Mapping[str, str]) -> list[list[str]]:
    """Groups of GB 2312 characters with one expansion, shortest expansion first."""
    lexicon, groups = Lexicon(table), defaultdict(list)
    for character in gb2312():
        groups[lexicon.tokens(character)].append(character)
    return [groups[tokens] for tokens in sorted(groups, key=len) if len(groups[tokens]) > 1]


def _without_collisions(table: dict[str, str]) -> dict[str, str]:
    """Keep just enough characters whole. Short ones go first, as longer ones contain them."""
    while groups := _collisions(table):
        for character in sorted(groups[0], key=table.__contains__)[1:]:
            del table[character]
    return table


@cache
def load_lexicon(path: str | Path | None = None) -> Lexicon:
    """The packaged lexicon, or the one in a user's IDS.TXT."""
    if path:
        return Lexicon.from_file(Path(path))
    lines = gzip.decompress(TABLE.read_bytes()).decode().splitlines()
    return Lexicon({line[0]: line[1:] for line in lines})


def decompose(text: str) -> list[str]:
    """The IDS tokens of the ideographs in `text`. Other scripts have none."""
    return load_lexicon().decompose(text)
