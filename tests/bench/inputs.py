"""What the benchmark works on. All of it is a function of a seed."""

from pathlib import Path

import numpy as np
from helpers import draw_text

from common.text.characters import gb2312
from common.text.prompts import Prompt

WORDS = {
    "en": """spring sale fresh coffee open daily market garden river night music books station
    festival winter bread house north light welcome tickets museum special summer""".split(),
    "zh": "春天 咖啡 市场 花园 河流 夜晚 音乐 书店 车站 节日 冬天 面包 房子 灯光 博物馆".split(),
}


def random_text(rng, length):
    return "".join(rng.choice(list(gb2312(1)), length))


def posters(number, seed, language="zh", side=512, group=1):
    """Pictures of one to four lines, and their texts. A group shares one, as in training."""
    rng, zoom = np.random.default_rng(seed), side // 512

    def line():
        if language == "zh":
            return random_text(rng, rng.integers(4, 11))
        return " ".join(rng.choice(WORDS["en"], 2)).title()

    counts = (1 + n % 4 if group == 1 else 2 + n % 2 for n in range(number // group))
    texts = [text for count in counts for text in [[line() for _ in range(count)]] * group]
    pictures = []
    for text in texts:
        places = zoom * (rng.integers(20, 40, (4, 2)) + np.outer(range(4), (0, 110)))
        placed = dict(zip(map(tuple, places.tolist()), text, strict=False))
        pictures.append(draw_text(placed, (side, side), 44 * zoom))
    return pictures, texts


def wordy_prompts(number, language, seed):
    rng, (gap, stop) = np.random.default_rng(seed), (" ", ". ") if language == "en" else ("", "。")
    scenes = rng.choice(WORDS[language], (number, 20, 12))
    return [Prompt("".join(gap.join(words) + stop for words in scene)) for scene in scenes]


def write_files(scale):
    """For the commands."""
    Path("posters").mkdir()
    Path("bare").mkdir()
    prompts = []
    for number, (picture, text) in enumerate(zip(*posters(8 * scale, 0), strict=True), 1):
        for folder in ("posters", "bare"):
            picture.save(f"{folder}/{number}.png")
        Path(f"posters/{number}.txt").write_text("\n".join(text), "utf-8")
        prompts.append("a poster with " + " and ".join(f"“{line}”" for line in text))
    Path("posters.txt").write_text("\n".join(prompts), "utf-8")
    rng = np.random.default_rng(0)
    signs = (f"a red sign that says “{random_text(rng, 4)}”" for _ in range(8 * scale))
    Path("signs.txt").write_text("\n".join(signs), "utf-8")

    rows = ["image,text,verdict"]
    for number in range(24 * scale):
        text, is_faulty = random_text(rng, 4), number % 2
        picture = draw_text({(10, 0): text}, (200, 70), 44)
        picture.paste("white", (60, 30, 60 + 14 * is_faulty, 44))
        picture.save(f"crop-{number}.png")
        rows.append(f"crop-{number}.png,{text},{'faulty' if is_faulty else 'sound'}")
    Path("labels.csv").write_text("\n".join(rows), "utf-8")
