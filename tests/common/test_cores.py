import multiprocessing
import threading

import pytest
import torch
from helpers import assert_identical, draw_text
from hypothesis import given
from hypothesis import strategies as st

from common.cores import map_batches
from common.ocr.engine import shared_ocr
from idspect import Inspector
from idspect.verifier.views import References

CPU = torch.device("cpu")


@pytest.fixture(scope="module", autouse=True)
def _three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@given(st.integers(0, 50), st.integers(1, 20))
def test_every_item_is_worked_on_once_and_in_order(count, at_once):
    def work(batch):
        assert len(batch) <= at_once
        return [-item for item in batch]

    assert map_batches(work, range(count), at_once, CPU) == [-item for item in range(count)]


def threads_of_three_workers():
    together = threading.Barrier(3, timeout=20)
    return map_batches(lambda _: [together.wait() * 0 + torch.get_num_threads()], "abc", 16, CPU)


def test_workers_share_the_threads_and_leave_the_callers_alone_also_in_a_fork():
    assert threads_of_three_workers() == [1, 1, 1] and torch.get_num_threads() == 3
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threads_of_three_workers).get(20) == [1, 1, 1]


def test_pictures_judged_side_by_side_get_the_reports_of_one_at_a_time():
    drawn = ["欢迎光临", "欢迎先临", "OPEN 24H", "欢迎", "光临欢迎", "欢迎光临"]
    pictures, inspector = (
        [draw_text({(20, 60): text}) for text in drawn],
        Inspector(precision="fp32"),
    )
    together = inspector.inspect_all(pictures, ["欢迎光临"] * len(drawn))
    for picture, report in zip(pictures, together, strict=True):
        alone = inspector.inspect(picture, "欢迎光临")
        assert report.reward == pytest.approx(alone.reward, abs=1e-4)
        assert [g.ids for g in report.glyphs] == [g.ids for g in alone.glyphs]


def test_a_reference_does_not_depend_on_which_thread_came_first():
    keys = [(character, False) for character in "欢迎光临明天开业大吉OPEN"]
    one_by_one = References(shared_ocr())
    assert_identical(References(shared_ocr())(keys), torch.cat([one_by_one([key]) for key in keys]))
