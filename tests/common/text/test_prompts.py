import json
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from common.errors import InputError
from common.text.prompts import Prompt, hold_out, load_prompts, targets_in

EXPECTED = [Prompt("a sign, red", ("007",)), Prompt("写着“你好”和“no”", ("你好", "no"))]
ROWS = [{"prompt": "a sign, red", "text": "007"}, {"prompt": "写着“你好”和“no”"}]


def load(name, content, encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding))
    return load_prompts(Path(name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("p.json", "\n".join(map(json.dumps, ROWS))),
        ("p.json", json.dumps(ROWS, indent=2)),
        ("p.jsonl", json.dumps(ROWS)),
        ("p.csv", 'prompt,text\n"a sign, red",007\n写着“你好”和“no”,\n'),
        ("提示.CSV", "My prompts;\n\n Prompt ;TARGET\na sign, red;007\n;\n写着“你好”和“no”\n"),
        ("p.tsv", 'text\tprompt\n007\ta sign, red\n["你好", "no"]\t写着“你好”和“no”\n'),
        ("p.txt", "prompt\ttext\na sign, red\t007\n写着“你好”和“no”\t\n"),
    ],
)
def test_every_form_gives_the_same_prompts(name, content, newline, encoding):
    assert load(name, content.replace("\n", newline), encoding) == EXPECTED


def test_plain_lines_and_typed_numbers():
    assert load("p.txt", '\n"Open" on a door\n') == [Prompt('"Open" on a door', ("Open",))]
    assert load("p.jsonl", '{"prompt": "a price", "text": 1.50}')[0].text == ("1.50",)


def test_polygons_survive_showing():
    prompt = Prompt("p", ("a",), (((0, 0), (9.5, 0), (9, 9)),))
    assert load("p.jsonl", prompt.to_json()) == [prompt]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", '"ok"\n\nthe dog\'s bowl', "p.txt, row 3: no target"),
        ("p.jsonl", '{"prompt": "“a”"}\n{"prompt": ', "row 2: not valid JSON"),
        ("p.jsonl", '{"promt": "“a”"}', "row 1: no `prompt`"),
        ("p.jsonl", '{"prompt": "p", "text": "a", "target": "b"}', "differ"),
        ("p.jsonl", '{"prompt": "p", "text": true}', "string"),
        ("p.jsonl", '{"prompt": "“a” “b”", "polygons": [[[0,0],[1,0],[1,1]]]}', "1 polygons for 2"),
        ("p.json", "[" * 100_000, "nested too deeply"),
        ("p.csv", "prompt,text\na sign, red,007", "row 2: more cells than columns"),
        ("p.csv", 'prompt,text\n"a sign,007\nb,8', "unbalanced quotes"),
        ("p.csv", "caption\n“a”", "no header row"),
        ("p.txt", "\n", "has no rows"),
        ("p.csv", "x" * 200_000, "no header row"),
        ("p.jsonl", r'{"prompt": "p", "text": "\ud83d"}', "row 1: half of a character"),
        ("p.txt", "“" * 30_000, "over 20000 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_faults_name_file_row_and_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        load(name, content)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused(encoding):
    with pytest.raises(InputError, match="UTF-8"):
        load("p.txt", "写着“你好”", encoding)


@given(st.lists(st.lists(st.sampled_from("abcdefgABC"), min_size=1, max_size=2), min_size=2))
def test_held_out_prompts_share_no_line_and_none_is_lost(texts):
    prompts = [Prompt(str(number), tuple(lines)) for number, lines in enumerate(texts)]
    try:
        training, held_out = hold_out(prompts, 2)
    except InputError:
        assume(False)
    assert training and held_out
    assert targets_in(training).isdisjoint(targets_in(held_out))
    assert sorted(training + held_out, key=prompts.index) == prompts


def test_other_peoples_files_load(shared_data):
    assert len(load_prompts(shared_data / "flow_grpo_ocr_test.txt")) == 1018
    for path in (shared_data / "longtext").glob("*.jsonl"):
        rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        wanted = ["".join("".join(row["text"]).split()) for row in rows]
        assert ["".join("".join(p.text).split()) for p in load_prompts(path)] == wanted


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "prompt,Width,height,negative_prompt,style\na cat,640.0,320,blur,ink"),
        (
            "p.jsonl",
            '{"prompt":"a cat","width":640,"height":320,"negative_prompt":"blur","style":"ink"}',
        ),
    ],
)
def test_a_row_may_have_a_size_a_negative_prompt_other_columns_and_no_text(name, content):
    expected = Prompt("a cat", (), None, 640, 320, "blur", {"style": "ink"})
    for path, text in [(Path(name), content), (Path("shown.jsonl"), expected.to_json())]:
        path.write_text(text)
        assert set(load_prompts(path, needs_text=False)) == {expected}


@pytest.mark.parametrize("size", ["64,", "6.5,64", "0,64", "99999,64", "wide,64"])
def test_a_size_must_be_whole(size):
    with pytest.raises(InputError, match=r"row 2: .*`width`"):
        load("p.csv", f"prompt,width,height\n“a”,{size}")


@pytest.mark.parametrize("heading", ["Negative Prompt", "negative-prompt", "negativePrompt"])
def test_a_heading_in_words_is_still_the_negative_prompt(heading):
    Path("p.csv").write_text(f"prompt,{heading}\n“a”,blurry", "utf-8")
    (prompt,) = load_prompts(Path("p.csv"))
    assert (prompt.negative_prompt, prompt.metadata) == ("blurry", {})
