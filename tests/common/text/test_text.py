import pytest

from common.errors import InputError
from common.text.characters import gb2312, ned, normalize
from common.text.fonts import default_face


def test_one_rule_for_width_case_and_space_but_not_for_script():
    assert normalize("Ａb　c，１") == "abc,1"
    assert ned("龍", "龙") == 0
    assert ned("Helo World", "hello world") == pytest.approx(0.9)
    assert ned("abcd", "ab") == 0.5


def test_gb2312_has_its_published_size():
    assert [len(gb2312(level)) for level in (1, 2, None)] == [3755, 3008, 6763]


def test_the_bundled_face_is_the_mainland_one_and_names_what_it_lacks():
    assert default_face().family == "Noto Sans CJK SC"
    with pytest.raises(InputError, match=r"U\+1F600"):
        default_face().check_covers("好😀")
