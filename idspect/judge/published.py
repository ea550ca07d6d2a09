"""The paper's reward: crops are read on their own, and then compared with the text."""

from collections.abc import Sequence

from common.ocr.engine import TextBox
from common.ocr.reading_order import in_target_order, join_lines
from idspect.judge.scoring import Matching, ids_reward, semantic_reward
from idspect.lexicon.table import Lexicon


def published_semantic(boxes: Sequence[TextBox], target: str) -> float:
    lines = join_lines([box.quad for box in boxes])
    texts = ["".join(boxes[index].text for index in line) for line in lines]
    return semantic_reward("".join(in_target_order(texts, target)), target)


def published_structure(
    boxes: Sequence[TextBox],
    tokens: Sequence[list[str]],
    target: str,
    matching: Matching,
    lexicon: Lexicon,
) -> float:
    """`tokens` are those read in each box."""
    if not any(tokens):
        return 0.0
    lines = join_lines([box.quad for box in boxes])
    if matching == "concatenation":
        lines = [[index] for index in range(len(boxes))]  # in the detector's order
    crops = [[token for index in line for token in tokens[index]] for line in lines]
    texts = ["".join(boxes[index].text for index in line) for line in lines]
    return ids_reward(crops, target, matching, texts, lexicon)
