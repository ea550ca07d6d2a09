"""Prompt sets that need no file, named `builtin:…`."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from string import ascii_lowercase

from common.errors import InputError, require
from common.seeds import pick, rng_for, seed_for
from common.text.characters import gb2312
from common.text.prompts import Prompt, load_prompts
from poca.generators.signs.style import Style

PREFIX = "builtin:"

_NAMES = """
幸福 阳光 春风 明月 青山 绿水 东方 南山 北海 西湖 长江 黄河 金秋 银杏 红叶 白云
星空 彩虹 梧桐 竹林 梅花 桃源 荷塘 松鹤 平安 吉祥 如意 团圆 丰收 永兴 顺发 和谐
温馨 快乐 健康 美味 新鲜 老街 古城 故乡 远航 晨曦 晚霞 清泉 雪峰 海燕 熊猫 凤凰
蝴蝶 百合 锦绣 繁华 聚贤 知音 慢城 暖心 微笑 梦想 童年 翠园
""".split()
_PLACES = """
书店 花店 茶馆 面馆 饭店 酒楼 咖啡 烘焙 超市 药房 客栈 宾馆 公园 广场 车站 码头
学校 医院 银行 邮局 剧场 影院 画廊 琴行 农场 果园 牧场 渔村 工坊 商场 市集 餐厅
火锅 烧烤 饺子 豆腐 甜品 糕点 服装 鞋城 眼镜 钟表 家具 陶瓷 文具 玩具 摄影 理发
旅社 温泉 球馆 泳池 驿站 大厦 社区 庭院 小屋 食堂 杂货 维修
""".split()
_ENGLISH_NAMES = """
Red Blue Old New Big Top Sun Moon Star Sky Sea Oak Elm Fox
Owl Bee Bay Hill Lake Rose Pine King Best Good Fine Wild East West
City Home Gold Jade Lucky Happy Fresh Sunny River Maple Royal Urban
""".split()
_ENGLISH_PLACES = """
Cafe Bar Inn Pub Deli Shop Mart Farm Park Club Gym Spa Tea Pizza
Books Music Hotel Motel Diner Grill Salon Plaza Store Toys Shoes Bikes Bread Juice
Sushi Tacos Gifts Films Yoga Art Camp Road
""".split()


def _quoted(lines: tuple[str, ...]) -> str:
    return " and ".join(f"“{line}”" for line in lines)


def sign(*lines: str) -> Prompt:
    return Prompt(Style.random(rng_for("builtin", lines)).describe(_quoted(lines)), lines)


def _signs() -> list[Prompt]:
    """Shop signs in Chinese, English or both. No line occurs twice."""
    chinese = sorted(map("".join, product(_NAMES, _PLACES)), key=seed_for)
    english = sorted(map(" ".join, product(_ENGLISH_NAMES, _ENGLISH_PLACES)), key=seed_for)
    english = [line.upper() if number % 2 else line for number, line in enumerate(english)]
    one, other = [chinese], [english]
    layouts = [one, one, one, one, one + one, one + one, one + other, other]
    return [sign(*(lines.pop() for lines in layouts[n % len(layouts)])) for n in range(2400)]


_SCENES = (
    "a street at dusk, with a shop front whose sign reads {}",
    "a minimalist poster with the large words {}",
    "a wooden board above a door in an old town, carved with {}",
    "a neon sign on a brick wall at night that spells {}",
    "a paper shopping bag on a table, printed with {}",
    "a chalkboard on the pavement, on which someone has written {}",
    "a red banner over a market, with {} in gold",
    "the cover of a travel magazine, titled {}",
    "a delivery van with {} painted on its side",
    "a watercolour postcard with the words {}",
)


def _scenes() -> list[Prompt]:
    """The signs' texts in whole scenes, for generators that can draw those."""
    texts = [prompt.text for prompt in _signs()]
    return [Prompt(pick(rng_for("scene", t), _SCENES).format(_quoted(t)), t) for t in texts]


def common_characters(held_out: bool) -> list[str]:
    """A fifth are held out."""
    return [c for c in gb2312(1) if (seed_for("builtin", c) % 5 == 0) == held_out]


def _characters(held_out: bool, count: int, lines: int = 1, length: int = 4) -> list[Prompt]:
    """Lines of random characters, which no language model can guess."""
    alphabet, rng = common_characters(held_out), rng_for("builtin characters", held_out)
    texts = ["".join(pick(rng, alphabet) for _ in range(length)) for _ in range(count * lines)]
    return [sign(*texts[first : first + lines]) for first in range(0, len(texts), lines)]


def _letters(held_out: bool, count: int) -> list[Prompt]:
    """Lines of random letters, so long that they are drawn small."""
    rng = rng_for("builtin letters", held_out)
    return [sign("".join(pick(rng, ascii_lowercase) for _ in range(10))) for _ in range(count)]


BUILTIN: dict[str, Callable[[], list[Prompt]]] = {
    "signs": _signs,
    "scenes": _scenes,
    "characters": partial(_characters, held_out=False, count=2000),
    "held-out-characters": partial(_characters, held_out=True, count=256),
    "character-pairs": partial(_characters, held_out=False, count=2000, lines=2),
    "held-out-character-pairs": partial(_characters, held_out=True, count=128, lines=2),
    # Twenty glyphs, for generator.width=320.
    "long-characters": partial(_characters, held_out=False, count=2000, lines=2, length=10),
    "held-out-long-characters": partial(_characters, held_out=True, count=64, lines=2, length=10),
    "letters": partial(_letters, held_out=False, count=2000),
    "held-out-letters": partial(_letters, held_out=True, count=128),
}


def open_prompts(source: str, prepare: Callable[[Prompt], Prompt] = lambda p: p) -> list[Prompt]:
    """From a file or a built-in set."""
    if not source.startswith(PREFIX):
        return load_prompts(Path(source), prepare, needs_text=False)
    name = source.removeprefix(PREFIX)
    require(name in BUILTIN, f"{source}: the built-in sets are {', '.join(BUILTIN)}")
    try:
        return [prepare(prompt) for prompt in BUILTIN[name]()]
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
