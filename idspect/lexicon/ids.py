"""The grammar of Ideographic Description Sequences: operators in prefix order, then components."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from common.errors import require

OPERANDS = (
    dict.fromkeys("⿰⿱⿴⿵⿶⿷⿸⿹⿺⿻⿼⿽㇯", 2)
    | dict.fromkeys("⿲⿳", 3)
    | dict.fromkeys("⿾⿿", 1)
)
FAULT = "？"  # stands for a component that is malformed
MAX_TOKENS = 256  # of one character, fully expanded; BabelStone's longest has 105
_TOKEN = re.compile(r"\{\d+\}|[^〾\s]")


@dataclass(frozen=True)
class Node:
    token: str
    parts: tuple["Node", ...] = ()
    name: str = ""  # the character that this subtree spells, if it is one

    def tokens(self) -> list[str]:
        return [self.token, *(token for part in self.parts for token in part.tokens())]


def tokenize(sequence: str) -> list[str]:
    """`{n}`, an unencoded component, is one token. The variation mark 〾 is none."""
    return _TOKEN.findall(sequence)


def parse(tokens: Sequence[str]) -> Node:
    require(len(tokens) <= MAX_TOKENS, f"an IDS may have at most {MAX_TOKENS} tokens")
    stack: list[Node] = []
    for token in reversed(tokens):
        count = OPERANDS.get(token, 0)
        require(count <= len(stack), f"{token} lacks a part in {''.join(tokens)}")
        stack.append(Node(token, tuple(stack.pop() for _ in range(count))))
    require(len(stack) == 1, f"“{''.join(tokens)}” is not one character's IDS")
    return stack[0]


def split_characters(tokens: Sequence[str]) -> list[list[str]]:
    """Cut a line's tokens wherever a tree is complete. An unfinished last tree is kept."""
    characters: list[list[str]] = []
    open_places = 0
    for token in tokens:
        if not open_places:
            characters.append([])
            open_places = 1
        characters[-1].append(token)
        open_places += OPERANDS.get(token, 0) - 1
    return characters
