"""Comparing the tree that was read with the expected one, in components that people can name."""

from collections.abc import Sequence
from dataclasses import dataclass

from idspect.lexicon.ids import FAULT, MAX_TOKENS, OPERANDS, Node, parse, split_characters
from idspect.lexicon.table import Lexicon


@dataclass(frozen=True)
class Branch:
    """A tree for display, opened only as far as the differences lie."""

    label: str
    parts: tuple["Branch", ...] = ()
    differs: bool = False

    def differences(self) -> list[str]:
        return [self.label] if self.differs else [d for p in self.parts for d in p.differences()]


def read_tree(tokens: Sequence[str]) -> Node:
    """The first tree in a reading. Parts that it leaves open are FAULT."""
    first = (split_characters(tokens) or [[]])[0][: MAX_TOKENS // 3]
    return parse(first + [FAULT] * (1 + sum(OPERANDS.get(token, 0) - 1 for token in first)))


def compare(expected: Node, read: Node, lexicon: Lexicon) -> tuple[Branch, Branch]:
    if expected.tokens() == read.tokens():
        return (Branch(_name(expected)),) * 2
    pairs = list(zip(expected.parts, read.parts, strict=False))
    if not _overlap(expected, read):
        theirs = outline(read, lexicon, differs=True)
        parts = tuple(Branch(_name(part)) for part in expected.parts if theirs.parts)
        return Branch(_name(expected), parts, differs=True), theirs
    left, right = zip(*(compare(*pair, lexicon) for pair in pairs), strict=True)
    return Branch(expected.token, left), Branch(read.token, right)


def _overlap(expected: Node, read: Node) -> bool:
    """Whether some part is in the same place in both."""
    if expected.tokens() == read.tokens():
        return True
    return expected.token == read.token and any(map(_overlap, expected.parts, read.parts))


def outline(node: Node, lexicon: Lexicon, differs: bool = False) -> Branch:
    """A read tree, closed wherever it spells a character."""
    name = lexicon.spelled_by(node.tokens())
    if _is_familiar(name) or not node.parts:
        return Branch(name or node.token, differs=differs or node.token == FAULT)
    return Branch(node.token, tuple(outline(part, lexicon) for part in node.parts), differs)


def _name(node: Node) -> str:
    return node.name if _is_familiar(node.name) else node.token + "".join(map(_name, node.parts))


def _is_familiar(name: str | None) -> bool:
    """Few fonts have the characters beyond the Basic Multilingual Plane."""
    return bool(name) and max(name or "") <= "\uffff"


def differing_components(expected: str, tokens: Sequence[str], lexicon: Lexicon) -> list[str]:
    return compare(lexicon.tree(expected), read_tree(tokens), lexicon)[0].differences()
