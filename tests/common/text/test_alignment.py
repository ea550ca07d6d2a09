from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from common.ocr.reading_order import in_target_order, join_lines
from common.text.alignment import Span, align, assign, candidate_spans, credited, end_costs

pieces = st.text("abc", min_size=1, max_size=6)
targets = st.text("abcd", min_size=1, max_size=16)


def places(target):
    return {s: sum(1 << i for i, other in enumerate(target) if other == s) for s in target}


@given(pieces, targets)
def test_end_costs_equal_trying_every_start(piece, target):
    wanted = [
        min(Levenshtein.distance(piece, target[start:end]) for start in range(end + 1))
        for end in range(len(target) + 1)
    ]
    assert end_costs(piece, places(target), len(target)).tolist() == wanted


@given(st.lists(st.lists(st.integers(0, 2**10 - 1), max_size=4), max_size=5))
def test_assignment_equals_brute_force(masks):
    candidates = [[Span(0, 10, mask) for mask in options] for options in masks]
    best = max(map(credited, product(*([None, *spans] for spans in candidates))))
    assert credited(assign(candidates)) == best


@given(st.lists(pieces, max_size=4), targets)
def test_alignment_is_the_best_choice_of_spans_in_any_order(read, target):
    candidates = [[None, *candidate_spans(piece, target, places(target))] for piece in read]
    best = max(map(credited, product(*candidates)))
    assert credited(align(read, target)) == credited(align(read[::-1], target)) == best


@given(st.text("abcdefgh", min_size=2, max_size=60), st.data())
def test_a_target_cut_in_pieces_gets_full_credit(target, data):
    cut = data.draw(st.integers(1, len(target) - 1))
    assert credited(align([target[cut:], target[:cut]], target)) == len(target)


def box(x, y, width, height):
    return np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]], float)


def read_lines(quads, texts):
    return ["".join(texts[index] for index in line) for line in join_lines(quads)]


@given(st.permutations(range(6)))
def test_boxes_join_by_geometry_whatever_their_order(order):
    boxes = [
        (box(0, 0, 60, 20), "one "),
        (box(70, 2, 60, 20), "line"),
        (box(0, 30, 90, 20), "below"),
        (box(300, 0, 20, 20), "上"),
        (box(301, 25, 20, 60), "中间"),
        (box(300, 90, 20, 20), "下"),
    ]
    quads, texts = zip(*(boxes[index] for index in order), strict=True)
    assert read_lines(quads, texts) == ["one line", "上中间下", "below"]


def test_short_lines_above_each_other_are_no_column():
    assert read_lines([box(0, 0, 99, 76), box(0, 100, 99, 76)], ["欢迎", "光临"]) == [
        "欢迎",
        "光临",
    ]


def test_lines_take_the_targets_order_also_when_it_repeats():
    assert in_target_order(["AB", "AB", "xy", "CD"], "ab cd ab") == ("abcdab", "xy")
